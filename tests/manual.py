"""The examples in docs/, so that tests can run them as written."""

import re

from tests.support import ROOT


def examples(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
