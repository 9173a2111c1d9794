"""Small PDFs for tests and benchmarks."""

import zlib


def pdf(pages: list[str | bytes], link: str = "") -> bytes:
    """A document with a line of text on each page. Bytes are a page's compressed content."""
    annotation = f"/Annots[<</Subtype/Link/Rect[0 0 9 9]/A<</S/URI/URI({link})>>>>]" * bool(link)
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [b"<</Type/Catalog/Pages 2 0 R>>"]
    objects.append(f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>".encode())
    for page in pages:
        if isinstance(page, str):
            page = zlib.compress(f"BT /F1 9 Tf 20 700 Td ({page}) Tj ET".encode())
        entries = f"/Parent 2 0 R/MediaBox[0 0 612 792]/Contents {len(objects) + 2} 0 R"
        objects.append(f"<</Type/Page{entries}{annotation}>>".encode())
        objects.append(
            b"<</Filter/FlateDecode/Length %d>>stream\n%b\nendstream" % (len(page), page)
        )
    body = b"".join(b"%d 0 obj%b\nendobj\n" % pair for pair in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R>>\n%%EOF"


def packed_spaces(size: int) -> bytes:
    """A page's content that unpacks to about `size` bytes, from a thousandth of that."""
    packer = zlib.compressobj()
    first, next_one = (
        packer.compress(b" " * 10**6) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12"
    )
    return first + next_one * (size // 10**6)
