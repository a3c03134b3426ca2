"""Parse the recipes in --quants, and match their per-tensor overrides to a model's tensors."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gguf_glue.engine.llama.quantize import QUANT_TYPES, get_tensor_types
from gguf_glue.errors import UsageError, build_unknown_name_error
from gguf_glue.models.gguf.header import TensorInfo
from gguf_glue.records import FULL_PRECISION_TYPES, Recipe

_QUANT_ALIASES = {"Q3_K": "Q3_K_M", "Q4_K": "Q4_K_M", "Q5_K": "Q5_K_M"}  # as in llama-quantize
# ggml's other types are not for weights, or llama.cpp cannot quantize to them.
_WEIGHT_TYPE_NAME = re.compile(r"B?F16|F32|[IT]?Q\d_\w+|MXFP4")
_ACTIVATION_TYPES = ("Q8_1", "Q8_K")
_NEVER_QUANTIZED_TENSOR = re.compile(r"ffn_gate_inp|conv|time_mix|_norm|rel_b|bias$|ssm_a$")


def parse_recipes(specs: Iterable[str], *, has_imatrix: bool) -> list[Recipe]:
    """Return the distinct recipes for `specs`, such as "Q4_K_M@ffn_down=q6_k", in order.

    A recipe with @imatrix=off is preceded by the same recipe with the importance matrix. Raises
    UsageError if `specs` is empty or has an invalid recipe, or for @imatrix=off without
    `has_imatrix`.
    """
    recipes = []
    for spec in specs:
        recipe = _parse_recipe(spec)
        if recipe.imatrix_disabled:
            if not has_imatrix:
                raise UsageError(
                    f"{recipe} disables the importance matrix, but none was passed. "
                    "Add --imatrix FILE."
                )
            recipes.append(replace(recipe, imatrix_disabled=False))
        recipes.append(recipe)
    if not recipes:
        raise UsageError("--quants is empty. Pass quantization types, as in --quants Q8_0,Q4_K_M.")
    return list(dict.fromkeys(recipes))


def is_quantizable(tensor: TensorInfo) -> bool:
    """Return whether `tensor` is a matrix of a kind that llama.cpp quantizes."""
    is_matrix = tensor.element_count > tensor.row_length
    return is_matrix and not _NEVER_QUANTIZED_TENSOR.search(tensor.name)


def resolve_overrides(recipe: Recipe, tensors: Sequence[TensorInfo]) -> dict[str, str]:
    """Return the type that `recipe` overrides each matching tensor with, by tensor name.

    Raises for an override that matches no tensor, which llama.cpp would ignore, and for a type that
    does not fit a tensor's rows, which llama.cpp would silently replace. If several overrides match
    a tensor, the most specific one applies.
    """
    matrices = [tensor for tensor in tensors if is_quantizable(tensor)]
    override_types: dict[str, str] = {}
    for (name, _), (pattern, type_name) in zip(recipe.overrides, recipe.patterns, strict=True):
        matching_tensors = [tensor for tensor in matrices if re.search(pattern, tensor.name)]
        if not matching_tensors:
            raise _build_unknown_tensor_error(recipe, name, matrices)
        for tensor in matching_tensors:
            if tensor.name not in override_types:  # the most specific override comes first
                _require_compatible_type(recipe, tensor, type_name)
                override_types[tensor.name] = type_name
    return override_types


def _parse_recipe(spec: str) -> Recipe:
    """Return the recipe for a `spec` of the form QUANT[@TENSOR=TYPE]...[@imatrix=off].

    Case is ignored, an alias such as Q4_K is expanded, and the overrides are sorted most specific
    first. Raises for an unknown type, @name=, a malformed assignment, or an override under a
    full-precision QUANT.
    """
    raw_quant, *assignments = (part.strip() for part in spec.split("@"))
    quant = _QUANT_ALIASES.get(raw_quant.upper(), raw_quant.upper())
    if quant not in QUANT_TYPES:
        raise build_unknown_name_error("quantization", raw_quant, QUANT_TYPES)

    overrides = _parse_assignments(assignments, spec)
    if "name" in overrides:
        raise UsageError(
            f"@name= is not allowed in the recipe {spec}, because a generated file is named after "
            "its recipe. Remove it."
        )
    imatrix_setting = overrides.pop("imatrix", "ON")
    if imatrix_setting not in ("ON", "OFF"):
        raise UsageError(
            f"In {spec}, @imatrix= can only disable the importance matrix. Write @imatrix=off."
        )
    if overrides and quant in FULL_PRECISION_TYPES:
        raise UsageError(
            f"In {spec}, llama.cpp ignores tensor type overrides under {quant}. Use Q8_0 as the "
            "base type."
        )
    weight_types = _list_weight_types()
    for type_name in overrides.values():
        if type_name not in weight_types:
            raise build_unknown_name_error(
                "tensor type", type_name.lower(), map(str.lower, weight_types)
            )

    names_by_specificity = sorted(overrides, key=lambda name: (-name.count("."), name))
    return Recipe(
        quant,
        overrides=tuple((name, overrides[name]) for name in names_by_specificity),
        imatrix_disabled=imatrix_setting == "OFF",
    )


def _parse_assignments(assignments: list[str], spec: str) -> dict[str, str]:
    """Return the NAME=VALUE `assignments` of `spec` as upper-case values by lower-case name.

    A name's ".weight" suffix is removed. Raises UsageError for a malformed or repeated assignment.
    """
    values_by_name: dict[str, str] = {}
    for assignment in assignments:
        raw_name, _, raw_value = assignment.partition("=")
        name = raw_name.strip().lower().removesuffix(".weight")
        value = raw_value.strip().upper()
        if not re.fullmatch(r"[\w.]+", name) or not value or name in values_by_name:
            raise UsageError(
                f"{spec} is not a valid recipe. Write each override once as @TENSOR=TYPE, as in "
                "Q4_K_M@ffn_down=q6_k."
            )
        values_by_name[name] = value
    return values_by_name


def _list_weight_types() -> list[str]:
    """Return the names of the ggml types that an override can request."""
    return [
        name
        for name in get_tensor_types()
        if _WEIGHT_TYPE_NAME.fullmatch(name) and name not in _ACTIVATION_TYPES
    ]


def _is_compatible_type(tensor: TensorInfo, type_name: str) -> bool:
    """Return whether the row length of `tensor` is a multiple of the type's block size."""
    return tensor.row_length % get_tensor_types()[type_name].block_size == 0


def _require_compatible_type(recipe: Recipe, tensor: TensorInfo, type_name: str) -> None:
    """Raise UsageError if the block size of `type_name` does not divide `tensor.row_length`.

    The message names `recipe`, and lists the compatible types.
    """
    if _is_compatible_type(tensor, type_name):
        return
    compatible_types = [name for name in _list_weight_types() if _is_compatible_type(tensor, name)]
    raise UsageError(
        f"In {recipe}, {tensor.name} cannot be {type_name.lower()}: its row length of "
        f"{tensor.row_length} is not a multiple of that type's block size. Choose from: "
        f"{', '.join(compatible_types).lower()}."
    )


def _build_unknown_tensor_error(
    recipe: Recipe, override_name: str, matrices: list[TensorInfo]
) -> UsageError:
    """Return the error for an `override_name` that matches none of the quantizable `matrices`."""
    valid_names = sorted({re.sub(r"^blk\.\d+\.|\.weight$", "", tensor.name) for tensor in matrices})
    tied_output_hint = ""
    if override_name == "output":
        tied_output_hint = " The output matrix is tied to token_embd, so override that."
    return UsageError(
        f"In {recipe}, '{override_name}' matches no quantizable tensor.{tied_output_hint} This "
        f"model has {', '.join(valid_names)}. For one layer, write blk.0 or blk.0.{valid_names[0]}."
    )
