"""Image ids, spelled so that two tools' names for one image are equal."""

ImageId = int | str
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".pgm", ".ppm", ".webp"})
_MOST_DIGITS = 100


def image_id(name: int | str) -> ImageId:
    """123, "123", "000123" and "val/000123.jpg" all give 123.

    A name that starts with "./" is kept whole: it tells apart files that share a stem.
    """
    if isinstance(name, int) or name.startswith("./"):
        return name
    stem, dot, suffix = name.rpartition(".")
    if stem and dot + suffix.lower() in IMAGE_SUFFIXES:
        return image_id(stem.replace("\\", "/").rpartition("/")[2])
    return int(name) if name.isascii() and name.isdigit() and len(name) <= _MOST_DIGITS else name
