"""The token that refers to a scene object in a prompt or a reply. Tasks and model adapters must agree on it."""


def format_id(object_id: int) -> str:
    return f"<OBJ{object_id:03d}>"
