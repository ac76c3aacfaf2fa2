"""A MkDocs hook that turns the pages' TeX into MathML, which browsers typeset without scripts."""

import html
import re

from latex2mathml.converter import convert

FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(content, **_):
    def typeset(found):
        math = convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline")
        # The converter gives these neither their spacing nor, for \sim, the mathematical glyph.
        math = re.sub(r"<m[io]>(log|det)</m[io]>", r'<mo lspace="2px" rspace="2px">\1</mo>', math)
        return re.sub(r"<m[io]>(~|&#x0007E;)</m[io]>", "<mo>∼</mo>", math)

    return FORMULA.sub(typeset, content)
