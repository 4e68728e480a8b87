"""Names for classes that the table holds as codes: `--classes 1=patient 2=control`."""

from collections.abc import Iterable, Mapping, Sequence

from nipype_pronto.io.study.cells import encode, label_key, listing, recode


def split_classes(asked: Sequence[str], labels: Iterable[str]) -> list[tuple[str, str]]:
    """The code and the name of each of --classes. A plain class is its own name, also one like `>=60`."""
    held, pairs = {label_key(label) for label in set(labels)}, []
    for text in asked:
        code, _, name = (part.strip() for part in text.rpartition("="))
        pairs.append((code, name) if code and name and label_key(text) not in held else (text, text))
    return pairs


def names_of_codes(asked: Sequence[str], labels: Iterable[str]) -> dict[str, str]:
    """The name that --classes gives to each code that it renames."""
    return {code: name for code, name in split_classes(asked, labels) if code != name}


def renamed(labels: Sequence[str], names: Mapping[str, str]) -> list[str]:
    """The labels, with each code replaced by its name."""
    new = list(names.values())
    return [
        new[at] if at >= 0 else label for label, at in zip(labels, recode(labels, list(names)), strict=True)
    ]


def check_asked_classes(asked: Sequence[str], labels: Sequence[str], column: str) -> list[str]:
    """The problems with --classes, given all the labels that there are, as the table spells them."""
    levels = encode(labels)[1]
    codes, names = zip(*split_classes(asked, levels), strict=True)
    problems = []
    if len(set(map(label_key, codes))) < len(codes) or len(set(map(label_key, names))) < 2:
        problems.append(f"--classes is {listing(asked)}, but must name two or more classes, each once.")
    problems += [
        f"--classes names {code!r}, but no sample has it as its {column!r}. Found: {listing(levels, 12)}."
        + f" The code comes first: {name}={code}." * bool(recode([name], levels)[0] >= 0)
        for code, name, at in zip(codes, names, recode(codes, levels), strict=True)
        if at < 0
    ]
    if not problems:
        problems += [
            f"--classes gives the name {name!r}, which is another value of {column!r}. Choose a new name, or "
            f"list {name} too, to merge the two."
            for name in dict.fromkeys(names)
            if recode([name], levels)[0] >= 0 > recode([name], codes)[0]
        ]
    return problems


def asked_names(asked: Sequence[str], labels: Iterable[str]) -> tuple[str, ...]:
    """The classes that --classes keeps, by name and in its order. Codes that share a name are one class."""
    names = [name for _, name in split_classes(asked, labels)]
    return tuple({label_key(name): name for name in names}.values())
