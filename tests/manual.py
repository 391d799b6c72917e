"""The manual's pages, taken apart into code blocks, links and headings."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_FENCED = re.compile(r"^ *(```+|~~~+)(.*?)\n(.*?)^ *\1$", re.DOTALL | re.MULTILINE)


def text_of(page):
    return page.read_text(encoding="utf-8")


def fenced(text):
    """Each block's kind and code."""
    return [(kind, code) for _, kind, code in _FENCED.findall(text)]


def prose(text):
    return _FENCED.sub("", text)


def blocks(page, kind):
    return [code for own, code in fenced(text_of(page)) if own == kind]


def pages_with(kind):
    return [page for page in PAGES if blocks(page, kind)]


def headings(page):
    """Each one's level and title."""
    return [(len(marks), title) for marks, title in re.findall(r"^(#+) (.*)$", prose(text_of(page)), re.MULTILINE)]


def anchors(page):
    """As GitHub makes them: a title that repeats gets a number."""
    slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for _, title in headings(page)]
    return {f"{slug}-{before}" if (before := slugs[:k].count(slug)) else slug for k, slug in enumerate(slugs)}


def relative_links(text):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(text)))
    return [target for target in targets if "://" not in target]
