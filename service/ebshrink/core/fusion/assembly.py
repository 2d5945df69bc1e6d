"""LLVM's text for a traced formula.

Its function goes along each row in chunks that fit the fastest cache. A chunk passes through stages:
a vector loop over the operations that are compiled, then calls to NumPy's own loops for those that are not.
Sums come at the end of the row, from NumPy's loop too.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ebshrink.core.fusion.tracing import LANES, Traced, look_up
from ebshrink.core.fusion.ufuncs import inner_loop

_CHUNK = 256
# True and false travel in vectors as 1 and 0. M is the mask that a comparison gives.
_TYPES = f"%V = type <{LANES} x double>\n%M = type <{LANES} x i1>\n%I = type <{LANES} x i32>\n"

_TO_NUMBER = "\n{r} = uitofp %M {r}.m to %V"
# As in NumPy, a NaN on either side of a maximum or minimum gives NaN.
_FIRST_IF = """
{r}.nan = fcmp uno %V {0}, {0}
{r}.first = or %M {r}.m, {r}.nan
{r} = select %M {r}.first, %V {0}, %V {1}"""
_LOOK_UP = """{r}.low = call %V @llvm.maxnum(%V {1}, %V zeroinitializer)
{r}.both = call %V @llvm.minnum(%V {r}.low, %V {0})
{r}.index = fptosi %V {r}.both to %I
{r}.0 = freeze %V poison"""
_LOOK_UP += "".join(
    f"""
{{r}}.index{lane} = extractelement %I {{r}}.index, i32 {lane}
{{r}}.at{lane} = getelementptr double, ptr {{0}}.start, i32 {{r}}.index{lane}
{{r}}.entry{lane} = load double, ptr {{r}}.at{lane}
{{r}}.{lane + 1} = insertelement %V {{r}}.{lane}, double {{r}}.entry{lane}, i32 {lane}"""
    for lane in range(LANES)
)
# Each operation whose result IEEE 754 fixes. {r} is the result, and {0}, {1} and {2} the operands.
_CODE: dict[object, str] = {
    np.add: "{r} = fadd %V {0}, {1}",
    np.subtract: "{r} = fsub %V {0}, {1}",
    np.multiply: "{r} = fmul %V {0}, {1}",
    np.divide: "{r} = fdiv %V {0}, {1}",
    np.square: "{r} = fmul %V {0}, {0}",
    np.negative: "{r} = fneg %V {0}",
    np.absolute: "{r} = call %V @llvm.fabs(%V {0})",
    np.sqrt: "{r} = call %V @llvm.sqrt(%V {0})",
    np.floor: "{r} = call %V @llvm.floor(%V {0})",
    np.copysign: "{r} = call %V @llvm.copysign(%V {0}, %V {1})",
    np.fmin: "{r} = call %V @llvm.minnum(%V {0}, %V {1})",
    np.fmax: "{r} = call %V @llvm.maxnum(%V {0}, %V {1})",
    np.maximum: "{r}.m = fcmp ogt %V {0}, {1}" + _FIRST_IF,
    np.minimum: "{r}.m = fcmp olt %V {0}, {1}" + _FIRST_IF,
    np.less: "{r}.m = fcmp olt %V {0}, {1}" + _TO_NUMBER,
    np.greater: "{r}.m = fcmp ogt %V {0}, {1}" + _TO_NUMBER,
    np.less_equal: "{r}.m = fcmp ole %V {0}, {1}" + _TO_NUMBER,
    np.greater_equal: "{r}.m = fcmp oge %V {0}, {1}" + _TO_NUMBER,
    np.equal: "{r}.m = fcmp oeq %V {0}, {1}" + _TO_NUMBER,
    np.signbit: "{r}.one = call %V @llvm.copysign(%V splat (double 1.0), %V {0})\n"
    "{r}.m = fcmp olt %V {r}.one, zeroinitializer" + _TO_NUMBER,
    np.where: "{r}.m = fcmp une %V {0}, zeroinitializer\n{r} = select %M {r}.m, %V {1}, %V {2}",
    look_up: _LOOK_UP + f"\n{{r}} = freeze %V {{r}}.{LANES}",
}

# A slot is an item of a tuple: an array, which starts as PyArrayObject_fields in numpy/ndarraytypes.h.
_FIELDS = "{{ptr, i32, ptr, ptr}}"
_SLOT = f"""{{r}}.slot = getelementptr i8, ptr %slots, i64 {tuple.__basicsize__}
{{r}}.item = getelementptr ptr, ptr {{r}}.slot, i64 {{slot}}
{{r}}.array = load ptr, ptr {{r}}.item
{{r}}.body = getelementptr i8, ptr {{r}}.array, i64 {object.__basicsize__}
{{r}}.fields = load {_FIELDS}, ptr {{r}}.body
{{r}}.start = extractvalue {_FIELDS} {{r}}.fields, 0
{{r}}.axes = extractvalue {_FIELDS} {{r}}.fields, 1
{{r}}.shape = extractvalue {_FIELDS} {{r}}.fields, 2
{{r}}.strides = extractvalue {_FIELDS} {{r}}.fields, 3
{{r}}.length = load i64, ptr {{r}}.shape
{{r}}.step = load i64, ptr {{r}}.strides
{{r}}.is.table = icmp eq i32 {{r}}.axes, 2
{{r}}.is.long = icmp sgt i64 {{r}}.length, 1
{{r}}.has.rows = and i1 {{r}}.is.table, {{r}}.is.long
{{r}}.stride = select i1 {{r}}.has.rows, i64 {{r}}.step, i64 0"""
_ROW = """{r}.offset = mul i64 %row, {r}.stride
{r}.row = getelementptr i8, ptr {r}.start, i64 {r}.offset"""
_SPREAD = """
{r}.one = insertelement %V poison, double {r}.number, i32 0
{r} = shufflevector %V {r}.one, %V poison, %I zeroinitializer"""
_SUM = "{r}.row = getelementptr double, ptr {r}.start, i64 %row"
_VARYING = _ROW + "\n{r}.here = getelementptr double, ptr {r}.row, i64 %first"
_FIXED = _ROW + "\n{r}.here = freeze ptr {r}.row\n{r}.number = load double, ptr {r}.row" + _SPREAD
# A table's value is its last index.
_TABLE = "{r}.end = sub i64 {r}.length, 1\n{r}.number = sitofp i64 {r}.end to double" + _SPREAD

# The last chunk of a row, and the last step of a chunk, overlap the one before, so that no lane is left over.
_FUNCTION = f"""{_TYPES}
define void @formula(ptr %slots, i64 %rows, i64 %length) "probe-stack"="inline-asm" {{{{
entry:
{{entry}}
%addresses = alloca [3 x ptr]
%strides = alloca [3 x i64]
%sum.strides = alloca [5 x i64]
store [5 x i64] [i64 0, i64 0, i64 0, i64 8, i64 8], ptr %sum.strides
%sum.counts = alloca [2 x i64]
%sum.shape = insertvalue [2 x i64] [i64 1, i64 0], i64 %length, 1
store [2 x i64] %sum.shape, ptr %sum.counts
%counted = alloca i64
%last.first = sub i64 %length, {LANES}
br label %chunk
chunk:
%row = phi i64 [0, %entry], [%row, %chunk.end], [%row.next, %row.end]
%done = phi i64 [0, %entry], [%done.next, %chunk.end], [0, %row.end]
%first = call i64 @llvm.smin(i64 %done, i64 %last.first)
%left = sub i64 %length, %first
%count = call i64 @llvm.smin(i64 %left, i64 {_CHUNK})
%last = sub i64 %count, {LANES}
store i64 %count, ptr %counted
{{chunk}}
%done.next = add i64 %first, %count
%row.ended = icmp eq i64 %done.next, %length
br i1 %row.ended, label %row.end, label %chunk.end
chunk.end:
br label %chunk
row.end:
{{sums}}
%row.next = add i64 %row, 1
%more = icmp slt i64 %row.next, %rows
br i1 %more, label %chunk, label %end
end:
ret void
}}}}"""
_STAGE = f"""br label %{{s}}.start
{{s}}.start:
br label %{{s}}
{{s}}:
%{{s}}.done = phi i64 [0, %{{s}}.start], [%{{s}}.next, %{{s}}]
%{{s}}.i = call i64 @llvm.smin(i64 %{{s}}.done, i64 %last)
{{steps}}
%{{s}}.next = add i64 %{{s}}.done, {LANES}
%{{s}}.more = icmp slt i64 %{{s}}.next, %count
br i1 %{{s}}.more, label %{{s}}, label %{{s}}.end
{{s}}.end:"""


def assembly(values: Sequence[Traced], slots: Sequence[Traced], tables: set[Traced]) -> str:
    """The function `formula`. `values` are in order, and `slots` are those that the caller holds."""
    names = {value: f"%v{index}" for index, value in enumerate(values)}
    steps = [each for each in values if each.varies and each.operation and not each.is_sum]
    stage = dict.fromkeys(values, 0)
    for each in steps:
        stage[each] = max(stage[parent] for parent in each.parents) + (each.operation not in _CODE)
    called = [each for each in steps if each.operation not in _CODE]
    in_memory = {*slots, *called, *(parent for each in called for parent in each.parents)}
    in_memory |= {parent for each in steps for parent in each.parents if stage[parent] < stage[each]}

    chunk = [
        (_TABLE if each in tables else _SUM if each.is_sum else _VARYING if each.varies else _FIXED).format(
            r=names[each]
        )
        for each in slots
    ]
    for level in range(max(stage.values()) + 1):
        for each in called:
            chunk += _numpy_call(each, names) if stage[each] == level else ()
        if compiled := [each for each in steps if stage[each] == level and each.operation in _CODE]:
            lines = _vector_steps(f"s{level}", compiled, names, in_memory)
            chunk.append(_STAGE.format(s=f"s{level}", steps="\n".join(lines)))
    # With a gap between them: NumPy takes other code, with other last digits, for arrays that touch.
    buffers = [
        f"{names[each]}.here = alloca [{_CHUNK + LANES} x double], align 64"
        for each in steps
        if each in in_memory - set(slots)
    ]
    arrays = [_SLOT.format(r=names[each], slot=slot) for slot, each in enumerate(slots)]
    sums = [line for each in values if each.is_sum for line in _numpy_call(each, names)]
    return _FUNCTION.format(entry="\n".join(buffers + arrays), chunk="\n".join(chunk), sums="\n".join(sums))


def _vector_steps(
    label: str, steps: Sequence[Traced], names: Mapping[Traced, str], in_memory: set[Traced]
) -> Iterator[str]:
    own, loaded = set(steps), {}
    for step in steps:
        for parent in step.parents[step.operation is look_up :]:
            if parent.varies and parent not in own and parent not in loaded:
                r = loaded[parent] = f"{names[parent]}.{label}"
                yield f"{r}.at = getelementptr double, ptr {names[parent]}.here, i64 %{label}.i"
                yield f"{r} = load %V, ptr {r}.at, align 8"
        operands = [
            loaded.get(each, names[each]) if isinstance(each, Traced) else _constant(each)
            for each in step.operands
        ]
        r = names[step]
        yield _CODE[step.operation].format(*operands, r=r)
        if step in in_memory:
            yield f"{r}.at = getelementptr double, ptr {r}.here, i64 %{label}.i"
            yield f"store %V {r}, ptr {r}.at, align 8"


def _numpy_call(step: Traced, names: Mapping[Traced, str]) -> Iterator[str]:
    if len(step.parents) < len(step.operands) or len(step.operands) > 2:
        raise TypeError("NumPy's loops are called only on one or two traced operands")
    r = names[step]
    start, layout = (
        ("row", "%sum.counts, ptr %sum.strides") if step.is_sum else ("here", "%counted, ptr %strides")
    )
    for index, each in enumerate([*step.operands, step]):
        yield f"{r}.address{index} = getelementptr ptr, ptr %addresses, i64 {index}"
        yield f"store ptr {names[each]}.{start}, ptr {r}.address{index}"
        yield f"{r}.stride{index} = getelementptr i64, ptr %strides, i64 {index}"
        yield f"store i64 {8 * each.varies}, ptr {r}.stride{index}"
    function, data = (f"inttoptr (i64 {address} to ptr)" for address in inner_loop(step.operation))
    yield f"call void {function}(ptr %addresses, ptr {layout}, ptr {data})"


def _constant(number: float) -> str:
    return f"splat (double 0x{np.float64(number).view(np.uint64):016X})"
