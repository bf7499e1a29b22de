"""Reading the parts of a report's HTML."""

import html
import json
import re


def text_of(markup):
    return " ".join(html.unescape(re.sub("<.*?>", "", markup)).split())


def section(page, name):
    return page.partition(f'<section id="{name}">')[2].partition("</section>")[0]


def rows_of(markup):
    rows = (re.findall("<td.*?</td>", row, re.DOTALL) for row in markup.split("<tr>"))
    return [list(map(text_of, cells)) for cells in rows if cells]


def opening(page):
    """The texts of what the model does, how well, and what to worry about."""
    return [text_of(part) for part in re.findall("<dd>(.*?)</dd>", page, re.DOTALL)]


def stops(page):
    return [stop[0] for stop in json.loads(re.search("data-stops='(.*?)'", page)[1])]
