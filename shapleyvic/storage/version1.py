"""From a document of version 1 to one of version 2. The arrays keep their numbers.

Version 1 wrote every object as {class or type: content}.
"""

from typing import Any

# Each class of version 1, with the fields that version 2 calls otherwise.
_RENAMED: dict[str, dict[str, str]] = {
    "Block": {},
    "Encoder": {"owners": "term_variables"},
    "Ensemble": {"params": "parameters", "draw_ratios": "loss_ratios", "draw_kept": "kept"},
    "Fit": {"params": "parameters", "between": "between_imputations"},
    "Imputer": {},
    "Input": {},
    "Measurement": {},
    "Outcome": {},
    "Part": {"tree": "expression"},
    "Regression": {"data": "training_rows", "origin": "recipe"},
    "Result": {"rows": "held_out_rows", "given_gvif": "gvif"},
    "Settings": {},
}


def migrate(node: Any) -> Any:
    """Any part of a version 1 document, as version 2 has it."""
    if isinstance(node, list):
        return [migrate(item) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind in _RENAMED:
        fields = {_RENAMED[kind].get(name, name): migrate(x) for name, x in content.items()}
        fields.pop("design", None)  # It was always empty.
        return {"record": kind.lower(), **fields}
    match kind, migrate(content):
        case "float", text:
            return {"$float": text}
        case "tuple", list(items):
            return items
        case "dict", list(pairs):
            return dict(pairs)
        case "array", number:
            return {"array": number}
        case "range", size:
            return {"size": size}
        case "index", [{"size": size}, name]:
            return {"name": name, "size": size}
        case "index", [list(labels), name]:
            return {"name": name, "labels": labels}
        case "series", [values, index]:
            return {"values": values, "index": index}
        case "table", [list(columns), index, names]:
            return {"values": list(map(_column, columns)), "index": index, "columns": names}
    raise ValueError(f"unknown entry {kind!r}")


def _column(column: Any) -> Any:
    is_factor = isinstance(column, list)
    return dict(zip(("codes", "levels", "ordered"), column, strict=True)) if is_factor else column
