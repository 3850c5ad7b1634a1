"""Builds SVG elements, with any text escaped."""

import re
from xml.etree.ElementTree import Element, SubElement


def create_svg(width: int, height: int) -> Element:
    return Element(
        "svg",
        width=str(width),
        height=str(height),
        xmlns="http://www.w3.org/2000/svg",
        style="background:white;font:13px sans-serif",
    )


def add_element(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    element = SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})
    element.text = re.sub("[\0-\x1f\ufffe\uffff]", " ", text)  # XML cannot represent these characters.
    return element
