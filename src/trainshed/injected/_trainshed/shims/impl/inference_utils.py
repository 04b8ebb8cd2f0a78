__all__ = ["parse_accept"]


def parse_accept(accept: str) -> "list[str]":
    return accept.replace(" ", "").split(",")
