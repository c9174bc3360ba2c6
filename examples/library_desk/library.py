"""A library's desk. `asi` makes a fresh one for each conversation, and its methods are the agent's tools."""

from typing import Literal

DUE_DATES = {f"B{number}": f"May {number % 19 + 10}" for number in range(10, 100)}


class Library:
    def __init__(self, case):
        self.renewed, self.reserved, self.charged, self.returned = {}, {}, {}, set()

    def due_date(self, book: str) -> str:
        """Get a book's due date."""
        return DUE_DATES[_known(book)]

    def renew(self, book: str, weeks: int) -> str:
        """Extend a loan."""
        self.renewed[_known(book)] = weeks
        return "Renewed."

    def reserve(self, book: str, branch: Literal["harbour", "hill", "market"]) -> str:
        """Hold a book for pickup."""
        self.reserved[_known(book)] = branch
        return "Reserved."

    def check_in(self, book: str) -> str:
        """Record a return."""
        self.returned.add(_known(book))
        return "Checked in."

    def charge(self, book: str, dollars: int) -> str:
        """Charge for a lost or damaged book."""
        self.charged[_known(book)] = dollars
        return "Charged."

    def state(self):
        return {
            "weeks_renewed": self.renewed,
            "reserved_at": self.reserved,
            "dollars_charged": self.charged,
            "returned": sorted(self.returned),
        }


def _known(book):
    if (number := book.strip().upper()) not in DUE_DATES:
        raise ValueError("No such book. Ask the member for its number.")
    return number
