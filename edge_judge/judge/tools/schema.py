"""Bring JSON Schemas, as generators write them, down to one plain schema per parameter."""

from typing import Any

_MOST_HOPS = 8


def properties(root: dict[str, Any]) -> tuple[dict[str, dict[str, Any]], set[str]]:
    """Each parameter's plain schema, and the names of those that are required."""
    top = plain(root, root)
    found, required = top.get("properties"), top.get("required")
    names = required if isinstance(required, list) else []
    return (
        {name: plain(own, root) for name, own in found.items()} if isinstance(found, dict) else {},
        {name for name in names if isinstance(name, str)},
    )


def plain(schema: Any, root: dict[str, Any], hops: int = _MOST_HOPS) -> dict[str, Any]:
    """With `$ref` followed, and a nullable type taken as the type itself."""
    if not isinstance(schema, dict) or not hops:
        return {}
    merged = dict(schema)
    if isinstance(kinds := merged.get("type"), list):
        merged["type"] = next((kind for kind in kinds if kind != "null"), None)
    if "const" in merged:
        merged["enum"] = [merged["const"]]
    if isinstance(reference := merged.pop("$ref", None), str):
        return plain(_follow(reference, root), root, hops - 1) | merged
    for keyword in ("allOf", "anyOf", "oneOf"):
        if isinstance(listed := merged.pop(keyword, None), list):
            branches = [b for b in listed if isinstance(b, dict) and b.get("type") != "null"]
            if branches and all("const" in branch for branch in branches):
                titles = (f"{b['const']} ({b['title']})" for b in branches if "title" in b)
                merged["description"] = f"{merged.get('description', '')}: {', '.join(titles)}"
                return merged | {"enum": [branch["const"] for branch in branches]}
            if branches:
                return plain(branches[0], root, hops - 1) | merged
    return merged


def _follow(reference: str, root: Any) -> Any:
    for step in reference.split("/")[1:]:
        root = (
            root.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(root, dict) else {}
        )
    return root
