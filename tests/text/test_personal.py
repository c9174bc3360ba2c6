import time

import pytest

from agent_self_improvement.text.identities import likely_names_in, names_in
from agent_self_improvement.text.personal import without_personal_details


@pytest.mark.parametrize(
    "detail",
    [
        *("ann.lee+x@mail.example.com", "zoë@example.org", "+44 20 7946 0958", "+47 123456", "(415) 555-0132"),
        *("415.555.0132", "555-0132", "07700900123", "06 12 34 56 78", "4111 1111 1111 1111", "3782-822463-10005"),
        *("4111111111111111", "1234 5678 9012 3456", "4155550132", "o'neil@example.com", "GB82 WEST 1234 5698 7654 32"),
        *("447700123456", "9876543210", "13812345678", "11987654321", "4915123456789"),
        *("sk-" + "ab12" * 6, "asi_" + "Zx9-" * 10, "eyJhbGciOiJI.eyJzdWIiOiIx.c2lnbmF0dXJl", "aB3d" * 8),
    ],
)
def test_a_detail_is_replaced(detail):
    assert without_personal_details(f"Use {detail}. Or ({detail})") == "Use [redacted]. Or ([redacted])"


@pytest.mark.parametrize(
    "text",
    [
        *("2024-01-15 10:30", "15.01.2024 09:00", "2019-2024", "pi is 3.14159265358", "$1,250,000,000", "100-1000"),
        *("500-1000", "192.168.100.200", "order 9001", "1 2 3 4 5 6 7 8 9 10", "@team", "numpy@1.26.4", "-999"),
        *(
            "order 1234567890",
            "Order ID: 112-1234567-1234567",
            "#98765432101",
            "INV-2024-000123",
            "tracking no. 0012345678",
        ),
        *(
            "£1234567890",
            "1 250 000 000",
            "1 234 567 891 euros",
            "123456789",
            "9400111899223344556677",
            "31/12/2025 1030",
        ),
        *("1234567890", "1000234567", "88001234001", "100045678912", "1735689600000"),
        *("550e8400-e29b-41d4-a716-446655440000", "card_payment_wrong_exchange_rate", "my password is not working"),
    ],
)
def test_other_figures_stay(text):
    assert without_personal_details(text) == text


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Call me on 612345678", "Call me on [redacted]"),
        ("card 1234567812345678", "card [redacted]"),
        ("order 4111 1111 1111 1111", "order [redacted]"),
        ("电话13812345678谢谢", "电话[redacted]谢谢"),
        ("api_key=9f8e7d6c5b4a.", "api_key=[redacted]."),
    ],
)
def test_the_words_before_a_detail_give_it_away(text, left):
    assert without_personal_details(text) == left


@pytest.mark.parametrize("piece", ["a", "a-", "1 ", "Aa ", "token ", "sk-", "a'"])
def test_a_long_text_takes_no_longer_than_its_length(piece):
    started = time.process_time()
    without_personal_details(text := piece * 50_000)
    names_in(text)
    likely_names_in(text)
    assert time.process_time() - started < 5


def test_only_whole_details_that_were_there_are_kept():
    text = "HELP@example.com, 415 555 0132, p@example.com, 555-0132"
    kept = without_personal_details(text, keep="Write to help@example.com or ring (415) 555-0132.")
    assert kept == "HELP@example.com, 415 555 0132, [redacted], [redacted]"
