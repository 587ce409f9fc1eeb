"""Turns formulas written as ordinary Python arithmetic into vector code, while a kernel is compiled."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gapgraph.engine.lanes import INTEGER, Typed

_VANISHES = -50  # exp is 0 below this, which keeps denormal numbers, and their slowness, out of the sums


def _arithmetic(instruction: str, swapped: bool = False) -> Callable[[Term, Term | float], Term]:
    def operate(a: Term, b: Term | float) -> Term:
        operands = a.code, a.like(b).code
        return Term(a.builder, getattr(a.builder, instruction)(*(operands[::-1] if swapped else operands)))

    return operate


@dataclass(frozen=True)
class Term:
    """A vector of float32, or of the results of a comparison. Operating on it emits instructions."""

    builder: ir.IRBuilder
    code: ir.Value

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", swapped=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", swapped=True)

    def like(self, value: Term | float) -> Term:
        """A number as a term of this width."""
        if isinstance(value, Term):
            return value
        width = self.code.type.count
        return Term(self.builder, ir.Constant(ir.VectorType(ir.FloatType(), width), [float(value)] * width))

    def __neg__(self) -> Term:
        return 0 - self

    def __abs__(self) -> Term:
        return self._through_llvm("fabs")

    def sqrt(self) -> Term:
        return self._through_llvm("sqrt")

    def _through_llvm(self, name: str) -> Term:
        signature, name = ir.FunctionType(self.code.type, [self.code.type]), f"llvm.{name}.v{self.code.type.count}f32"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return Term(self.builder, self.builder.call(function, [self.code]))

    def __gt__(self, other: Term | float) -> Term:
        return Term(self.builder, self.builder.fcmp_ordered(">", self.code, self.like(other).code))

    def choose(self, if_true: Term | float, if_false: Term | float) -> Term:
        return Term(self.builder, self.builder.select(self.code, self.like(if_true).code, self.like(if_false).code))

    def at_least(self, bound: Term | float) -> Term:
        return (self.like(bound) > self).choose(bound, self)

    def at_most(self, bound: Term | float) -> Term:
        return (self > bound).choose(bound, self)

    def polynomial(self, *coefficients: float) -> Term:
        """The coefficients are in rising order of power."""
        result = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            result = result * self + coefficient
        return result

    def exp(self) -> Term:
        power, excess = self._exp_parts()
        return (self.like(_VANISHES) > self).choose(0, power * excess + power)

    def expm1(self) -> Term:
        """exp(x) - 1, precise near 0 and exact at it."""
        power, excess = self._exp_parts()
        return power * excess + (power - 1)

    def log(self) -> Term:
        """For numbers from 1e-38 up."""
        builder, integers = self.builder, ir.VectorType(INTEGER, self.code.type.count)
        places, bits = integers([23] * integers.count), builder.bitcast(self.code, integers)
        twos = builder.ashr(builder.sub(bits, builder.bitcast(self.like(math.sqrt(0.5)).code, integers)), places)
        near_one = Term(builder, builder.bitcast(builder.sub(bits, builder.shl(twos, places)), self.code.type))
        ratio = (near_one - 1) / (near_one + 1)
        series = 2 * ratio * (ratio * ratio).polynomial(1, 1 / 3, 1 / 5, 1 / 7)
        return Term(builder, builder.sitofp(twos, self.code.type)) * math.log(2) + series

    def _exp_parts(self) -> tuple[Term, Term]:
        """exp(x) is power * (1 + excess), where power is the nearest power of two."""
        builder, x = self.builder, self.at_least(_VANISHES).at_most(88)
        integers = ir.VectorType(INTEGER, x.code.type.count)
        exponent = builder.fptosi((x * (1 / math.log(2)) + 127.5).code, integers)  # as float32 stores it
        power = builder.bitcast(builder.shl(exponent, integers([23] * integers.count)), x.code.type)
        twos = builder.sitofp(builder.sub(exponent, integers([127] * integers.count)), x.code.type)
        rest = x - Term(builder, twos) * math.log(2)
        return Term(builder, power), rest * rest.polynomial(*(1 / math.factorial(n) for n in range(1, 8)))


def vectorised(formula: Callable[..., Term]) -> Any:
    """For kernels, `function(a, b)`: the lanes that the formula gives."""

    def function(_: Any, a: Any, b: Any) -> Typed:
        return a(a, a), lambda context, builder, signature, args: formula(*(Term(builder, x) for x in args)).code

    return intrinsic(function)


def switched(formulas: Sequence[Callable[..., tuple[Term, ...]]], n_results: int = 2) -> Any:
    """For kernels, `function(kind, (lanes, ...))`: the tuple of lanes that `formulas[kind]` gives."""

    def function(_: Any, kind: Any, operands: Any) -> Typed:
        results = types.UniTuple(operands[0], n_results)

        def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            terms = [Term(builder, code) for code in cgutils.unpack_tuple(builder, args[1])]
            result = cgutils.alloca_once(builder, context.get_value_type(results))
            *cases, end = (builder.append_basic_block() for _ in range(len(formulas) + 1))
            switch = builder.switch(args[0], cases[0])
            for number, (case, formula) in enumerate(zip(cases, formulas, strict=True)):
                switch.add_case(INTEGER(number), case)
                builder.position_at_end(case)
                builder.store(context.make_tuple(builder, results, [term.code for term in formula(*terms)]), result)
                builder.branch(end)
            builder.position_at_end(end)
            return builder.load(result)

        return results(types.int32, operands), emit

    return intrinsic(function)
