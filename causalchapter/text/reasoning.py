"""Recognizes the reasoning that some LLMs write before their answer."""

import re

#: All up to a closing tag, whose opening may be in the prompt; or all after an opening tag that is never closed.
REASONING_PATTERN = re.compile(
    r"\A.*(?:</think(?:ing)?>|\[/THINK\]|<\|channel\|>final<\|message\|>)|(?:<think(?:ing)?>|\[THINK\]).*\Z", re.DOTALL
)
