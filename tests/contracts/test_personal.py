import pytest

from agent_self_improvement.contracts.personal import without_personal_details


@pytest.mark.parametrize(
    "detail",
    [
        *("ann.lee+x@mail.example.com", "zoë@example.org", "+44 20 7946 0958", "+47 123456", "(415) 555-0132"),
        *("415.555.0132", "555-0132", "07700900123", "06 12 34 56 78", "4111 1111 1111 1111", "3782-822463-10005"),
    ],
)
def test_a_detail_is_replaced(detail):
    assert without_personal_details(f"Use {detail}. Or ({detail})") == "Use [redacted]. Or ([redacted])"


@pytest.mark.parametrize(
    "text",
    [
        *("2024-01-15 10:30", "15.01.2024 09:00", "2019-2024", "pi is 3.14159265358", "$1,250,000,000", "100-1000"),
        *("500-1000", "192.168.100.200", "order 9001", "1 2 3 4 5 6 7 8 9 10", "@team", "numpy@1.26.4", "-999"),
    ],
)
def test_other_figures_stay(text):
    assert without_personal_details(text) == text


def test_only_whole_details_that_were_there_are_kept():
    text = "HELP@example.com, 415 555 0132, p@example.com, 555-0132"
    kept = without_personal_details(text, keep="Write to help@example.com or ring (415) 555-0132.")
    assert kept == "HELP@example.com, 415 555 0132, [redacted], [redacted]"
