import pytest

from agent_self_improvement.text.words import keywords, pick, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't_stop, 42nd St.", ["don", "t", "stop", "42nd", "st"]),
        ("दिन और दान", ["दिन", "और", "दान"]),
        ("வணக்கம் உலகம்", ["வணக்கம்", "உலகம்"]),
        ("Cafe\u0301 STRA\u00dfE co\u00adop", ["café", "strasse", "coop"]),
        ("東京でiPhoneを", ["東", "京", "で", "iphone", "を"]),
        ("ข้าว", ["ข้", "า", "ว"]),
        ("ខ្មែរ", ["ខ្", "មែ", "រ"]),
    ],
)
def test_a_word_keeps_its_marks_in_any_script(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize(
    ("query", "text", "is_found"),
    [
        ("부산", "본사는 부산에서 운영됩니다", True),
        ("부모", "본사는 부산에서 운영됩니다", False),
        ("北京", "我住在北京市", True),
        ("天气", "今天开会", False),
        ("मौसम", "ग्राहक को मूंगफली से एलर्जी है", False),
        ("iphone", "iPhone을 샀다", True),
    ],
)
def test_keywords_meet_only_where_the_word_is(query, text, is_found):
    assert bool(set(keywords(query)) & set(keywords(text))) == is_found


def test_a_reply_that_could_be_either_choice_names_none():
    assert pick("Us.", ["US", "us"]) is None
    assert pick("us", ["US", "us"]) == "us"
    assert pick("'Billing'", ["billing", "bills"]) == "billing"
