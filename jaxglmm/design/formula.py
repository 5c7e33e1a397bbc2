"""What a formula means: R's term algebra, with lme4's bar terms."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from .expressions import check_expression
from .functions import FACTOR_MAKERS
from .syntax import Node, name_node, parse

MAX_INTERACTIONS = 100_000

Product = frozenset[str]


@dataclass(frozen=True)
class Terms:
    """One right-hand side: each term is its variables' labels, in R's order."""

    products: tuple[tuple[str, ...], ...]
    intercept: bool
    variables: dict[str, Node]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return column_names(self.variables.values())

    def text(self, product: tuple[str, ...]) -> str:
        """A term as it must be typed: its label drops the parentheses of (x > 0)."""
        nodes = (self.variables[label] for label in product)
        return ":".join(node.text if node.kind in ("name", "call") else f"({node.text})" for node in nodes)

    @cached_property
    def categorised(self) -> tuple[str, ...]:
        """The columns that go straight into factor() or its like."""
        nodes = (node for tree in self.variables.values() for node in tree.walk())
        args = (arg for node in nodes if node.calls(*FACTOR_MAKERS) for arg in node.args)
        return column_names(arg for arg in args if arg.kind == "name")


@dataclass(frozen=True)
class GroupingTerms:
    """All bar terms on one grouping factor, each with whether its effects are correlated."""

    name: str
    variables: tuple[Node, ...]
    bars: tuple[tuple[Terms, bool], ...]


@dataclass(frozen=True)
class Formula:
    """A formula's parts. Its properties that end in `names` are the data columns that a part reads."""

    response: Node
    fixed: Terms
    offsets: tuple[Node, ...]
    bars: tuple[Node, ...]
    groups: tuple[GroupingTerms, ...]
    removed: tuple[str, ...]  # columns named only to be taken out, which must still be spelt right
    has_dot: bool

    @cached_property
    def variables(self) -> dict[str, Node]:
        """Everything that becomes columns of X or of a Z."""
        sides = [self.fixed, *(terms for group in self.groups for terms, _ in group.bars)]
        return {label: node for side in sides for label, node in side.variables.items()}

    @cached_property
    def response_names(self) -> tuple[str, ...]:
        return column_names([self.response])

    @cached_property
    def grouping_variables(self) -> tuple[Node, ...]:
        return tuple(node for group in self.groups for node in group.variables)

    @cached_property
    def grouping_names(self) -> tuple[str, ...]:
        return column_names(self.grouping_variables)

    @cached_property
    def effect_names(self) -> tuple[str, ...]:
        return tuple(name for group in self.groups for terms, _ in group.bars for name in terms.names)

    def dot_columns(self, names: Iterable[str], reserved: Collection[str | None] = ()) -> tuple[str, ...]:
        """What `.` stands for among a table's columns: each that has no other role, and is not `reserved`."""
        taken = {*reserved, *self.response_names, *self.grouping_names}
        return tuple(name for name in names if name not in taken) if self.has_dot else ()

    def expressions(self, *, response: bool = True, effects: bool = True, groups: bool = True) -> list[Node]:
        """What the fixed terms and offsets compute from a table, with the other parts that are wanted."""
        found = [self.response] if response else []
        found += [*self.fixed.variables.values(), *self.offsets]
        if effects:
            found += [node for label, node in self.variables.items() if label not in self.fixed.variables]
        if groups:
            found += self.grouping_variables
        return found


def column_names(nodes: Iterable[Node]) -> tuple[str, ...]:
    """The data columns that these expressions read, each once."""
    return tuple(dict.fromkeys(name for node in nodes for name in node.names()))


@lru_cache(maxsize=256)
def read_formula(text: str, dot: tuple[str, ...] = ()) -> Formula:
    """Interpret `text`, with `.` standing for the columns in `dot`."""
    tree = parse(text)
    if not tree.joins_by("~"):
        raise ValueError(f"A formula needs a response, ~ and terms, as in 'y ~ x1 + x2'; got {text[:60]!r}.")
    response, right = tree.args
    _check_response(response)
    side = _Side(dot)
    fixed = side.terms(right)
    if response.text in fixed.variables:
        raise ValueError(f"The response {response.text} is also on the right of the formula.")
    removed = column_names(node for label, node in side.variables.items() if label not in fixed.variables)
    offsets = tuple(side.offsets.values())
    bars = tuple(side.bars)
    return Formula(response, fixed, offsets, bars, _merge_bars(bars), removed, side.has_dot)


def _check_response(response: Node) -> None:
    if response.calls("cbind") and len(response.args) != 2:
        raise ValueError(f"{response.text} must have two parts: cbind(successes, failures).")
    for part in response.args if response.calls("cbind") else [response]:
        check_expression(part)
    if not response.names():
        raise ValueError(f"The response {response.text} names no column. Odd names go in `backticks`.")


class _Side:
    """Expands one side into products of variables, setting aside the intercept, offsets and bars."""

    def __init__(self, dot: tuple[str, ...] | None = None) -> None:
        self.dot = dot  # None inside a bar term
        self.variables: dict[str, Node] = {}
        self.offsets: dict[str, Node] = {}
        self.bars: list[Node] = []
        self.intercept = True
        self.has_dot = False

    def terms(self, node: Node) -> Terms:
        products = sorted(self.expand(node, "+"), key=len)
        place = {label: at for at, label in enumerate(self.variables)}
        used = {label for product in products for label in product}
        variables = {label: node for label, node in self.variables.items() if label in used}
        ordered = tuple(tuple(sorted(product, key=place.__getitem__)) for product in products)
        return Terms(ordered, self.intercept, variables)

    def expand(self, node: Node, sign: str) -> list[Product]:
        """`sign` says whether the node is added or removed; it is "" inside an interaction."""
        if node.kind == "(":
            inner = node.args[0]
            return self.set_aside(inner, sign) if inner.joins_by("|", "||") else self.expand(inner, sign)
        if node.kind == "sum":
            return self.sum(zip(node.tags, node.args, strict=True), sign)
        if node.kind == "unary" and node.value in ("+", "-"):
            return self.sum([(str(node.value), node.args[0])], sign)
        if node.joins_by(":", "*", "/", "%in%", "^"):
            return self.combine(node)
        if node.calls("offset"):
            return self.set_aside(node, sign)
        if node.kind == "constant" and node.text in ("0", "1") and sign:
            self.intercept = (node.text == "1") == (sign == "+")
            return []
        if node.kind == "dot" and self.dot is not None:
            self.has_dot = True
            return [self.variable(name_node(name)) for name in self.dot]
        return [self.variable(node)]

    def sum(self, parts: Iterable[tuple[str, Node]], sign: str) -> list[Product]:
        kept: dict[Product, None] = {}
        for op, part in parts:
            net_sign = "+" if op == sign else "-"
            products = self.expand(part, net_sign if sign else "")
            if op == "+":
                kept.update(dict.fromkeys(products))
            else:
                for product in products:
                    kept.pop(product, None)
        return list(kept)

    def combine(self, node: Node) -> list[Product]:
        left = self.expand(node.args[0], "")
        if node.value == "^":
            return _power(left, node)
        right = self.expand(node.args[1], "")
        if node.value == "%in%":
            return _cross(left, [frozenset().union(*right)], node)
        if node.value == "/":
            return list(dict.fromkeys(left + _cross([frozenset().union(*left)], right, node)))
        both = _cross(left, right, node)
        return both if node.value == ":" else list(dict.fromkeys(left + right + both))

    def set_aside(self, node: Node, sign: str) -> list[Product]:
        if sign != "+" or self.dot is None:
            raise ValueError(f"'{node.text}' must be a term of its own, added to the formula with +.")
        if node.kind == "call":
            check_expression(node)
            self.offsets[node.text] = node
        else:
            self.bars.append(node)
        return []

    def variable(self, node: Node) -> Product:
        if node.joins_by("|", "||"):
            raise ValueError(f"Put each random-effect term in parentheses, as in (1 | g): '{node.text}'.")
        check_expression(node)
        if not node.names():
            raise ValueError(f"{node.text} is not a term. Arithmetic goes inside I(), as in I(2 * x).")
        self.variables.setdefault(node.text, node)
        return frozenset([node.text])


def _cross(left: list[Product], right: list[Product], node: Node) -> list[Product]:
    if len(left) * len(right) > MAX_INTERACTIONS:
        raise ValueError(f"{node.text[:200]} makes too many interactions (limit {MAX_INTERACTIONS:,}).")
    return list(dict.fromkeys(one | other for one in left for other in right))


def _power(base: list[Product], node: Node) -> list[Product]:
    order = node.args[1].value
    if not isinstance(order, float) or order < 1 or not order.is_integer():
        raise ValueError(f"The order in {node.text} must be a whole number. For a power, use I({node.text}).")
    if node.args[0].kind in ("name", "call"):  # R would silently read x^2 as x
        raise ValueError(f"Outside I(), ^ crosses terms. For a power, write I({node.text}).")
    products = base
    for _ in range(min(int(order), len(base)) - 1):
        products = _cross(base, products, node)
    return products


def _merge_bars(bars: Iterable[Node]) -> tuple[GroupingTerms, ...]:
    """Bar terms gathered by their grouping factor, where a/b is two factors."""
    groups: dict[Product, GroupingTerms] = {}
    for bar in bars:
        effects = _Side().terms(bar.args[0])
        factors = _Side().terms(bar.args[1])
        if not (effects.intercept or effects.products) or not factors.products:
            raise ValueError(f"({bar.text}) needs an effect before the bar and a grouping column after it.")
        nested = any(node.joins_by("/") for node in bar.args[1].walk())
        step = -1 if nested else 1  # lme4 names nested factors innermost first
        for product in factors.products[::step]:
            labels = product[::step]
            nodes = tuple(factors.variables[label] for label in labels)
            name = ":".join(str(node.value) if node.kind == "name" else node.text for node in nodes)
            known = groups.get(frozenset(labels), GroupingTerms(name, nodes, ()))
            merged = (*known.bars, (effects, bar.value == "|"))
            groups[frozenset(labels)] = GroupingTerms(known.name, known.variables, merged)
    if len({group.name for group in groups.values()}) < len(groups):
        raise ValueError("Two grouping factors have the same name. Rename the column with ':' in its name.")
    return tuple(groups.values())
