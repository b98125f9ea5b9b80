"""What the titles of a table's columns say about them. The patterns here match `plain` titles."""

import re
from itertools import pairwise, permutations, product
from typing import Literal

from coarsegrain.io.tables.words import Row

Role = Literal[
    "source", "weight", "amount", "length", "node", "key", "row", "time", "code", "relation", "actor", "thing"
]  # fmt: skip
MOST_TITLES = 200
"""A wider header labels a matrix, and is not searched for ends. The search takes quadratic time."""

_OPPOSITES = [
    ("source", "target"), ("from", "to"), ("src", "dst"), ("src", "tgt"), ("src", "trg"), ("src", "dest"),
    ("source", "destination"), ("source", "dest"), ("origin", "destination"), ("origin", "dest"),
    ("orig", "dest"), ("origen", "destino"), ("origem", "destino"), ("sender", "receiver"),
    ("sender", "recipient"), ("subject", "object"), ("von", "nach"), ("起点", "终点"), ("tail", "head"),
    ("start", "end"), ("row", "col"),
]  # fmt: skip
"""Words for the two ends of an edge, the surest pairs first."""
_SOURCE_WORDS, _TARGET_WORDS = ("|".join(dict.fromkeys(words)) for words in zip(*_OPPOSITES, strict=True))
_FILLER = r"(?:node|vertex|state|id|n|v|name|label|index|idx)*"
"""Words that add nothing to `source` or `target`, as in `FromNodeId`."""
_NOT_A_NODE = re.compile(
    r".*(time|date|year|lat|lon|lng|latitude|longitude|type|pos|position|degree|weight|score|valid).*|[xyzt]"
)
"""What comes in pairs, as `start_time` and `end_time` do, and names no node."""
_NUMBERED_PAIRS = {"0": "12", "1": "23", "a": "bc", "i": "jk", "u": "vw"}
"""After a title that ends in the key: the ending of the other end's title, then that of a third column."""
_OTHER_PAIRS = re.compile(r"u v|i j|fbus tbus|\w+ (alter|friend|neighbou?r|partner)(id)?")
_ARROWS = re.compile(
    r"(\w{3,})(er|or|ing) \1(ed|ee|ing)|parent child|pre post|sender re(ceiver|cipient)|regulator target"
    "|predator prey|winner loser|exporter importer|lender borrower|predecessor successor|upstream downstream"
)
"""Pairs of words that make an edge an arc from the first to the second."""

_WHEN = r"(date)?time(stamp|step)?|date|year|month|week|day|hour|frame|step|epoch|period|ts?|when|created.*"
_DURATION = r"(travel|trip|walk|driv|transit|run|total|contact|freeflow|ride|journey|avg|mean|base)"
_UNIT = r"((in)?(k?m|[cmun]m|mi|miles?|(kilo)?met(er|re)s?|ft|feet|pu|ohms?(perkm)?|k(per)?w))?"
_ROLES: dict[Role, str] = {
    "source": rf"{_FILLER}({_SOURCE_WORDS}){_FILLER}",
    "weight": r"(edge|link)?(weights?|wt|wgt)|w",
    # Likelier to be the weight than any other column of numbers.
    "amount": r"values?|val|counts?|strength|rate|rating|prob(ability)?|freq(uency)?|flow|n|(combined)?score",
    # A larger number is a weaker tie. The length of a border, a call or an overlap is a stronger one.
    "length": r"(edge|link|line|branch|road|street|segment|arc|path|route|pipe|cable|total|shape)?"
    rf"len(g|gths?)?{_UNIT}"
    rf"|(?!inv|1|oneover|recip).*(dist(ance)?|(resistance|reactance|impedance)[xrz]?)s?{_UNIT}"
    r"|(edge|link|arc|travel)?costs?|km|miles|mileage|(kilo)?met(er|re)s|latency(ms)?|dissimilarity"
    r"|[xr](pu(eff)?|ohms?(perkm)?)|br[xr]|rth"
    r"|.*(travel|trip|walk|walking|drive|driving|transit|freeflow|journey)time.*",
    # Usual in the header of a node table.
    "node": r"(node|vertex|state|cell|id|name|label|index)(s|id|name)?|group|cluster|community|type|mass",
    # The column of a node table that names the nodes.
    "key": r"(node|vertex|state|cell)s?(id|name|index)?|id|name|index",
    # Numbers or dates the rows, and so is no end.
    "row": rf"|unnamed0|(edge|link|row|record)?(id|index|no|nr|num|number)|row|tick|seq|{_WHEN}",
    # A moment, and not a duration.
    "time": rf"(?!{_DURATION}).*(time|stamp|date|year|edat)|.*(timestamp|unix|epoch).*|{_WHEN}"
    r"|(date|frame|step|day|week|month|year)(no|nr|num|number|of.*)|(t|ts|time)(start|end|ms)"
    r"|tick|round|wave|season|iter(ation)?|yr|seq",
    # Numbers that tell things apart, or place them, and measure no tie.
    "code": r"(?!.*(paid|bid)$).*(type|layer|colou?r|label|id|index|class|category|code|kind)"
    r"|(line|route|edge|link|row)(no|nr|num|number|name)?|group|cluster|community|zone|mode|status|flag"
    r"|(is|has)(active|open|enabled|blocked|closed|toll)|enabled|oneway|(is|bi|un)?direct(ed|ion|ional)"
    r"|book|chapter|episode|slice|snapshot|relation|network"
    r"|(e|edge)?key|no|unnamed\d+|.*(lat|lon|lng|latitude|longitude)\d?|[xy][012]",
    # Sorts the rows into several networks.
    "relation": r"(relation(ship)?|layer|network|predicate|slice|snapshot)(id|type|name)?",
    # The two kinds of node of a bipartite graph: who acts, and what is acted on.
    "actor": r"(node|vertex|user|person|customer|author|actor|member|giver|from|source|[aiu])(id)?\d?",
    "thing": r"(item|movie|film|product|paper|article|book|song|track|page|doc|document|word|term|tag|event"
    r"|group|project|course|venue|business|game|post|job|drug|disease|plant|site"
    r"|store|shop|club|bill|sample|org|album|topic|skill|hotel|restaurant)s?(id|idx|index|no)?",
}


def plain(title: str) -> str:
    """A title without case, punctuation or a unit in brackets."""
    without_unit = re.sub(r"(?<=\w)\s*[(\[].*[)\]]$", "", title.strip())
    return re.sub(r"[\W_]", "", without_unit.casefold())


def with_role(header: Row, *roles: Role) -> list[int]:
    """The positions of the titles that suggest any of the roles."""
    pattern = re.compile("|".join(_ROLES[role] for role in roles))
    return [index for index, title in enumerate(header) if pattern.fullmatch(plain(title))]


def end_columns(header: Row) -> tuple[int, int] | None:
    """The positions of the titles that name the source and the target of an edge, if any do."""
    if len(header) > MOST_TITLES:
        return None
    titles = [plain(title) for title in header]
    if "source" in titles and "target" in titles:
        return titles.index("source"), titles.index("target")
    if "head" in titles and "tail" in titles[titles.index("head") :]:  # as a knowledge graph has them
        return titles.index("head"), titles.index("tail")
    if ends := arc_columns(header) or _usual_ends(titles):
        return ends
    return min(_qualified_ends(titles) + _numbered_ends(titles), default=None)


def arc_columns(header: Row) -> tuple[int, int] | None:
    """The source and the target, if their titles say which way the edges run, as `citing` and `cited` do."""
    filler = "(paper|patent|user|node|synaptic)?(id|name|doi|pmid)?$"
    words = [re.sub(filler, "", plain(title)) for title in header[:20]]
    for source, target in permutations(range(len(words)), 2):
        if _ARROWS.fullmatch(f"{words[source]} {words[target]}"):
            return source, target
    return None


def _usual_ends(titles: list[str]) -> tuple[int, int] | None:
    """Such as `from` and `to`. Words that belong together come first, as a `source` may be the data's."""

    def titled(words: str) -> list[int]:
        return [
            index for index, title in enumerate(titles) if re.fullmatch(f"{_FILLER}({words}){_FILLER}", title)
        ]

    if not (titled(_SOURCE_WORDS) and titled(_TARGET_WORDS)):
        return None
    pairs = [*_OPPOSITES, (_SOURCE_WORDS, _TARGET_WORDS)]
    return next(ends for source, target in pairs for ends in product(titled(source), titled(target)))


def _qualified_ends(titles: list[str]) -> list[tuple[int, int]]:
    """Titles that differ only in such words, as `from_station` and `to_station` do."""
    found = []
    for (index, title), (source, target) in product(enumerate(titles), _OPPOSITES):
        if title.startswith(source):
            rest = title.removeprefix(source)
            partner = target + rest
        elif title.endswith(source):
            rest = title.removesuffix(source)
            partner = rest + target
        else:
            continue
        if partner in titles and not _NOT_A_NODE.fullmatch(rest):
            found.append((index, titles.index(partner)))
    return found


def _numbered_ends(titles: list[str]) -> list[tuple[int, int]]:
    """Neighbours such as `gene1` and `gene2`. Beside them, a `gene3` would show that they label a matrix."""
    found = []
    for index, (first, second) in enumerate(pairwise(titles[:20])):
        if _OTHER_PAIRS.fullmatch(f"{first} {second}"):
            found.append((index, index + 1))
        elif parts := re.fullmatch(r"(\D{2,}?)([01aiu])(id|name)?", first):
            stem, mark, ending = parts.groups("")
            partner, third = (stem + later + ending for later in _NUMBERED_PAIRS[mark])
            is_series = third in titles or (mark == "1" and f"{stem}0{ending}" in titles)
            if second == partner and not is_series and not _NOT_A_NODE.fullmatch(stem):
                found.append((index, index + 1))
    return found
