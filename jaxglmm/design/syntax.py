"""R's expression grammar: text to a tree, and the tree back to the text R would print."""

import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import numpy as np

MAX_DEPTH = 60

_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
      | (?P<name>{_NAME})
      | (?P<quoted>`(?:[^`\\]|\\.)+`)
      | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<symbol>%in%|%/%|%%|\*\*|\|\||[<>=!]=|[-+*/:^~|&!<>=(),])
      | (?P<unknown>\S)""",
    re.VERBOSE | re.DOTALL,
)
_TRUTHS = {"TRUE": True, "True": True, "FALSE": False, "False": False}
_TIGHTEST_LAST = ["~", "| ||", "&", "!", "< > <= >= == !=", "+ -", "* /", "%in% %% %/%", ":", "sign", "^"]
_POWER = {op: power for power, ops in enumerate(_TIGHTEST_LAST, 1) for op in ops.split()}
_UNSPACED = {"^", ":", "/", "%%", "%/%"}


class Node(NamedTuple):
    """One piece of a formula. `text` is canonical, so it also serves as the piece's identity."""

    kind: str  # "name", "constant", "dot", "call", "(", "sum", "unary" or "binary"
    text: str
    value: str | float | bool = ""  # the name, constant, function or operator
    args: tuple["Node", ...] = ()
    tags: tuple[str, ...] = ()  # per argument: its keyword in a call ("" if none), its sign in a sum
    depth: int = 0

    def walk(self) -> Iterator["Node"]:
        """This piece and every piece within it."""
        yield self
        for arg in self.args:
            yield from arg.walk()

    def names(self) -> list[str]:
        """The data columns that this piece reads."""
        return [str(node.value) for node in self.walk() if node.kind == "name"]

    def calls(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    def joins_by(self, *operators: str) -> bool:
        """Whether this piece is two others with one of these operators between them."""
        return self.kind == "binary" and self.value in operators


def name_node(name: str) -> Node:
    """A column as a formula would name it, in backticks if need be."""
    plain = re.fullmatch(_NAME, name) and name not in _TRUTHS and name != "."
    return Node("name", name if plain else _quote(name, "`"), name)


def parse(text: str) -> Node:
    return _Parser(text).whole()


def _quote(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def _unquote(token: str) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1], flags=re.DOTALL)


def _number_text(number: float) -> str:
    fixed = np.format_float_positional(number, trim="-")
    return min(fixed, np.format_float_scientific(number, trim="-"), key=len)


class _Token(NamedTuple):
    kind: str  # a group of `_TOKEN`, or "end"
    text: str
    start: int


class _Parser:
    """Precedence climbing. Sums are flat, so thousands of terms need no recursion."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [
            _Token(str(found.lastgroup), found[0], found.start()) for found in _TOKEN.finditer(text)
        ]
        self.tokens.append(_Token("end", "", len(text)))
        self.at = 0

    def whole(self) -> Node:
        node = self.expression(0, 0)
        if self.tokens[self.at].kind != "end":
            self.fail("an operator such as +", " (a name with spaces or symbols goes in `backticks`)")
        return node

    def fail(self, wanted: str, hint: str = "") -> NoReturn:
        kind, token, start = self.tokens[self.at]
        found = "the end" if kind == "end" else repr(token[:40])
        place = f"after {self.text[:start].strip()[-40:]!r}" if self.at else "at the start"
        raise ValueError(f"Cannot read the formula: expected {wanted} {place}, found {found}{hint}.")

    def peek(self, ahead: int = 0) -> str:
        """The next token if it is a symbol, or else empty text."""
        kind, token, _ = self.tokens[min(self.at + ahead, len(self.tokens) - 1)]
        return token.replace("**", "^") if kind == "symbol" else ""

    def take(self, *symbols: str) -> str:
        """Pass over the next token and return it, if it is one of these."""
        symbol = self.peek()
        if symbol not in symbols:
            return ""
        self.at += 1
        return symbol

    def branch(self, kind: str, text: str, value: str, args: list[Node], tags: tuple[str, ...] = ()) -> Node:
        depth = self.checked_depth(1 + max((arg.depth for arg in args), default=0))
        return Node(kind, text, value, tuple(args), tags, depth)

    def checked_depth(self, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise ValueError(f"The formula nests or chains more than {MAX_DEPTH} operations.")
        return depth

    def expression(self, floor: int, depth: int) -> Node:
        """Read as far as the operators bind more tightly than `floor`."""
        left = self.operand(self.checked_depth(depth) + 1)
        while (op := self.peek()) != "!" and _POWER.get(op, 0) > floor:
            if op in ("+", "-"):
                left = self.sum(left, depth + 1)
                continue
            self.at += 1
            right = self.expression(_POWER[op] - (op == "^"), depth + 1)  # only ^ groups to the right
            joint = op if op in _UNSPACED else f" {op} "
            left = self.branch("binary", left.text + joint + right.text, op, [left, right])
        return left

    def sum(self, first: Node, depth: int) -> Node:
        args = [first]
        signs = ["+"]
        pieces = [first.text]
        while sign := self.take("+", "-"):
            args.append(self.expression(_POWER["+"], depth))
            signs.append(sign)
            pieces += [sign, args[-1].text]
        return self.branch("sum", " ".join(pieces), "", args, tuple(signs))

    def operand(self, depth: int) -> Node:
        if op := self.take("-", "+", "!", "~"):
            arg = self.expression(_POWER["sign" if op in "+-" else op], depth)
            return self.branch("unary", op + arg.text, op, [arg])
        if self.take("("):
            inner = self.expression(0, depth)
            if not self.take(")"):
                self.fail("')'")
            return self.branch("(", f"({inner.text})", "", [inner])
        kind, token, _ = self.tokens[self.at]
        if kind in ("symbol", "unknown", "end"):
            self.fail("a name, a number or '('")
        self.at += 1
        return self.call(token, depth) if kind == "name" and self.take("(") else _leaf(kind, token)

    def call(self, function: str, depth: int) -> Node:
        args: list[Node] = []
        keywords = []
        while not self.take(")"):
            if args and not self.take(","):
                self.fail("',' or ')'")
            token = self.tokens[self.at]
            keyword = ""
            if token.kind == "name" and self.peek(1) == "=":
                keyword = token.text
                self.at += 2
            keywords.append(keyword)
            args.append(self.expression(0, depth))
        texts = (f"{key} = {arg.text}" if key else arg.text for key, arg in zip(keywords, args, strict=True))
        return self.branch("call", f"{function}({', '.join(texts)})", function, args, tuple(keywords))


def _leaf(kind: str, token: str) -> Node:
    if kind == "number":
        number = float(token.rstrip("L"))
        if not np.isfinite(number):
            raise ValueError(f"The number {token[:40]} in the formula is too large.")
        return Node("constant", _number_text(number), number)
    if kind == "string":
        return Node("constant", _quote(_unquote(token), '"'), _unquote(token))
    if token in _TRUTHS:
        return Node("constant", token.upper(), _TRUTHS[token])
    if token == ".":
        return Node("dot", ".")
    return name_node(_unquote(token) if kind == "quoted" else token)
