"""The review page. Python gathers what it holds, and the modules in script/ draw it."""

from hf_lmtad.report.page.contents import Tables
from hf_lmtad.report.page.document import write_page

__all__ = ["Tables", "write_page"]
