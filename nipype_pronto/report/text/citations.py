"""The references of the methods text, which are listed in `templates/references.toml`."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files

from nipype_pronto.report.text.names import listed


@dataclass(frozen=True)
class Reference:
    """An article or a book."""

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


_ENTRIES = tomllib.loads((files("nipype_pronto.report") / "templates/references.toml").read_text("utf-8"))
REFERENCES = {key: Reference(**fields) for key, fields in sorted(_ENTRIES.items())}


def cite(*keys: str) -> str:
    """Such as "(Haufe et al. 2014)"."""
    return "(" + "; ".join(REFERENCES[key].short for key in keys) + ")"


def cited_in(paragraphs: list[str]) -> dict[str, Reference]:
    """The references that these paragraphs cite, by key, in alphabetical order."""
    return {key: one for key, one in REFERENCES.items() if one.short in " ".join(paragraphs)}
