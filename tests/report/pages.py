"""A report as its reader sees it."""

import base64
import io
from html.parser import HTMLParser

from PIL import Image


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed((folder / "report.html").read_text(encoding="utf-8"))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts += data.split() if self.lasttag != "style" else []

    def pictures(self):
        sources = (attributes["src"] for tag, attributes in self.tags if tag == "img")
        return [Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))) for source in sources]
