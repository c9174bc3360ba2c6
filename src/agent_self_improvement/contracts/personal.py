"""Takes personal details out of text that other people's runs will see. It goes by shape, so it misses names."""

import re

REMOVED = "[removed]"

_DETAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|(?<![\w+])\+?\d(?:[ ().-]{0,2}\d){8,18}(?!\w)")


def without_personal_details(text: str, keep: str = "") -> str:
    """Email addresses, and phone and card numbers, unless `keep` has them too."""
    return _DETAIL.sub(lambda found: found[0] if found[0] in keep else REMOVED, text)
