"""The works that the methods text cites."""

from dataclasses import dataclass

from nipype_pronto.report.text.names import listed


@dataclass(frozen=True)
class Work:
    authors: str
    """As BibTeX has them."""
    year: int
    title: str
    source: str
    """The journal, or a book's publisher if there is no volume."""
    volume: int | None = None
    pages: str = ""
    doi: str = ""
    letter: str = ""

    @property
    def short(self) -> str:
        names = [author.split(",")[0] for author in self.authors.split(" and ")]
        return f"{listed(names) if len(names) < 3 else names[0] + ' et al.'} {self.year}{self.letter}"

    @property
    def full(self) -> str:
        where = (
            f"{self.source} {self.volume}, {self.pages.replace('--', '–')}" if self.volume else self.source
        )
        text = f"{self.authors.replace(' and ', '; ')} ({self.year}{self.letter}). {self.title}. {where}."
        return text + (self.doi and f" doi:{self.doi}")

    def bibtex(self, key: str) -> str:
        fields = {"author": self.authors, "title": "{" + self.title + "}", "year": self.year}
        fields["journal" if self.volume else "publisher"] = self.source
        fields |= {"volume": self.volume, "pages": self.pages, "doi": self.doi}
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        return f"@{'article' if self.volume else 'book'}{{{key},\n{lines}}}\n"


# fmt: off
WORKS = {
    "benjamini1995": Work(
        "Benjamini, Y. and Hochberg, Y.", 1995,
        "Controlling the false discovery rate: a practical and powerful approach to multiple testing",
        "Journal of the Royal Statistical Society, Series B", 57, "289--300",
        "10.1111/j.2517-6161.1995.tb02031.x",
    ),
    "berrett2020": Work(
        "Berrett, T. B. and Wang, Y. and Barber, R. F. and Samworth, R. J.", 2020,
        "The conditional permutation test for independence while controlling for confounders",
        "Journal of the Royal Statistical Society, Series B", 82, "175--197", "10.1111/rssb.12340",
    ),
    "besag1991": Work(
        "Besag, J. and Clifford, P.", 1991, "Sequential Monte Carlo p-values",
        "Biometrika", 78, "301--304", "10.1093/biomet/78.2.301",
    ),
    "cortes1995": Work(
        "Cortes, C. and Vapnik, V.", 1995, "Support-vector networks",
        "Machine Learning", 20, "273--297", "10.1007/BF00994018",
    ),
    "gaonkar2015": Work(
        "Gaonkar, B. and Shinohara, R. T. and Davatzikos, C.", 2015,
        "Interpreting support vector machine models for multivariate group wise analysis in neuroimaging",
        "Medical Image Analysis", 24, "190--204", "10.1016/j.media.2015.06.008",
    ),
    "gorgolewski2011": Work(
        "Gorgolewski, K. and Burns, C. D. and Madison, C. and Clark, D. and Halchenko, Y. O. and "
        "Waskom, M. L. and Ghosh, S. S.", 2011,
        "Nipype: a flexible, lightweight and extensible neuroimaging data processing framework in Python",
        "Frontiers in Neuroinformatics", 5, "13", "10.3389/fninf.2011.00013",
    ),
    "haufe2014": Work(
        "Haufe, S. and Meinecke, F. and Görgen, K. and Dähne, S. and Haynes, J.-D. and Blankertz, B. and "
        "Bießmann, F.", 2014,
        "On the interpretation of weight vectors of linear models in multivariate neuroimaging",
        "NeuroImage", 87, "96--110", "10.1016/j.neuroimage.2013.10.067",
    ),
    "linn2016a": Work(
        "Linn, K. A. and Gaonkar, B. and Doshi, J. and Davatzikos, C. and Shinohara, R. T.", 2016,
        "Addressing confounding in predictive models with an application to neuroimaging",
        "International Journal of Biostatistics", 12, "31--44", letter="a",
    ),
    "linn2016b": Work(
        "Linn, K. A. and Gaonkar, B. and Satterthwaite, T. D. and Doshi, J. and Davatzikos, C. and "
        "Shinohara, R. T.", 2016,
        "Control-group feature normalization for multivariate pattern analysis of structural MRI data using "
        "the support vector machine",
        "NeuroImage", 132, "157--166", "10.1016/j.neuroimage.2016.02.044", letter="b",
    ),
    "nichols2002": Work(
        "Nichols, T. E. and Holmes, A. P.", 2002,
        "Nonparametric permutation tests for functional neuroimaging: a primer with examples",
        "Human Brain Mapping", 15, "1--25", "10.1002/hbm.1058",
    ),
    "phipson2010": Work(
        "Phipson, B. and Smyth, G. K.", 2010,
        "Permutation p-values should never be zero: calculating exact p-values when permutations are "
        "randomly drawn",
        "Statistical Applications in Genetics and Molecular Biology", 9, "39", "10.2202/1544-6115.1585",
    ),
    "rakotomamonjy2008": Work(
        "Rakotomamonjy, A. and Bach, F. R. and Canu, S. and Grandvalet, Y.", 2008, "SimpleMKL",
        "Journal of Machine Learning Research", 9, "2491--2521",
    ),
    "rasmussen2006": Work(
        "Rasmussen, C. E. and Williams, C. K. I.", 2006, "Gaussian Processes for Machine Learning",
        "MIT Press"
    ),
    "schrouff2013": Work(
        "Schrouff, J. and Rosa, M. J. and Rondina, J. M. and Marquand, A. F. and Chu, C. and "
        "Ashburner, J. and Phillips, C. and Richiardi, J. and Mourão-Miranda, J.", 2013,
        "PRoNTo: pattern recognition for neuroimaging toolbox",
        "Neuroinformatics", 11, "319--337", "10.1007/s12021-013-9178-1",
    ),
    "schrouff2018": Work(
        "Schrouff, J. and Monteiro, J. M. and Portugal, L. and Rosa, M. J. and Phillips, C. and "
        "Mourão-Miranda, J.", 2018,
        "Embedding anatomical or functional knowledge in whole-brain multiple kernel learning models",
        "Neuroinformatics", 16, "117--143", "10.1007/s12021-017-9347-8",
    ),
    "smola2004": Work(
        "Smola, A. J. and Schölkopf, B.", 2004, "A tutorial on support vector regression",
        "Statistics and Computing", 14, "199--222", "10.1023/B:STCO.0000035301.49549.88",
    ),
    "tipping2001": Work(
        "Tipping, M. E.", 2001, "Sparse Bayesian learning and the relevance vector machine",
        "Journal of Machine Learning Research", 1, "211--244",
    ),
}
# fmt: on
