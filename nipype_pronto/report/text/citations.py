"""The references of the methods text, which are listed in `templates/references.toml`."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files

from nipype_pronto.report.text.names import listed


@dataclass(frozen=True)
class Reference:
    """An article, a book, or a paper in a collection."""

    authors: str
    """As BibTeX has them."""
    year: int
    title: str
    source: str
    """The journal; or without a volume, the collection if there are pages, and else a book's publisher."""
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
        """The entry of a list of references, without its `url`."""
        where = self.source + (f" {self.volume}" if self.volume else "")
        where += self.pages and f", {self.pages.replace('--', '–')}"
        return f"{self.authors.replace(' and ', '; ')} ({self.year}{self.letter}). {self.title}. {where}."

    @property
    def url(self) -> str:
        return self.doi and f"https://doi.org/{self.doi}"

    def bibtex(self, key: str) -> str:
        fields = {"author": self.authors, "title": "{" + self.title + "}", "year": self.year}
        kind = "article" if self.volume else "incollection" if self.pages else "book"
        fields[{"article": "journal", "incollection": "booktitle", "book": "publisher"}[kind]] = self.source
        fields |= {"volume": self.volume, "pages": self.pages, "doi": self.doi}
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        return f"@{kind}{{{key},\n{lines}}}\n"


_ENTRIES = tomllib.loads((files("nipype_pronto.report") / "templates/references.toml").read_text("utf-8"))
REFERENCES = {key: Reference(**fields) for key, fields in sorted(_ENTRIES.items())}


def cite(*keys: str) -> str:
    """Such as "(Haufe et al. 2014)"."""
    return "(" + "; ".join(REFERENCES[key].short for key in keys) + ")"


def cited_in(paragraphs: list[str]) -> dict[str, Reference]:
    """The references that these paragraphs cite, by key, in alphabetical order."""
    return {key: one for key, one in REFERENCES.items() if one.short in " ".join(paragraphs)}
