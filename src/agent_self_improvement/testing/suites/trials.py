"""What a store must do for live tests."""

from dataclasses import replace

from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.ids import LiveTestId, ProposalId, RunId, VersionId
from agent_self_improvement.contracts.stored.ab_tests import Kind, LiveTest, Rater, Rating, RatingRepository

OLD, NEW = VersionId("old"), VersionId("new")
TEST, OTHER_TEST = LiveTestId("one"), LiveTestId("other")


def _add(ratings: RatingRepository, *rows: tuple[str | None, VersionId]) -> list[Rating]:
    added = []
    for number, (user, version) in enumerate(rows, 1):
        rating = Rating(number, RunId(f"run {number}"), version, user, number / 10)
        added.append(replace(rating, is_first=user is not None and (user, version) not in rows[: number - 1]))
        ratings.add(added[-1])
    return added


def _test(kind: Kind, candidate: VersionId) -> LiveTest:
    return LiveTest(
        id=LiveTestId.random(),
        kind=kind,
        proposal_id=ProposalId.random(),
        baseline=OLD,
        baseline_number=1,
        candidate=candidate,
        since=1,
        strangers_from=1,
    )


class RatingRepositoryContract:
    """Needs `ratings`, empty. It covers what pairing uses."""

    def test_earlier_ratings_are_found_latest_first(self, ratings: RatingRepository) -> None:
        added = _add(ratings, ("ann", OLD), ("bob", OLD), ("ann", OLD), (None, OLD), ("ann", NEW))
        assert [ratings.latest_by("ann", OLD, before) for before in (9, 3, 1)] == [added[2], added[0], None]
        assert [ratings.latest_first(OLD, before) for before in (9, 2, 1)] == [added[1], added[0], None]
        assert (ratings.latest_by(None, OLD, 9), ratings.latest_by(None, NEW, 9)) == (added[3], None)
        assert (ratings.has_run(added[0].run_id), ratings.has_run(RunId("unrated"))) == (True, False)

    def test_a_waiting_rating_is_taken_once(self, ratings: RatingRepository) -> None:
        added = _add(ratings, ("ann", OLD), ("bob", OLD), ("ann", OLD), (None, OLD))
        for rating in added:
            ratings.add_waiting(TEST, rating, for_anyone=rating.is_first)
        assert ratings.take_waiting_for_anyone(OTHER_TEST, OLD) is ratings.take_waiting_by("ann", TEST, NEW) is None
        assert [ratings.take_waiting_by("ann", TEST, OLD) for _ in range(3)] == [added[2], added[0], None]
        assert [ratings.take_waiting_for_anyone(TEST, OLD) for _ in range(2)] == [added[1], None]
        assert [ratings.take_waiting_by(user, TEST, OLD) for user in ("bob", None)] == [None, added[3]]

    def test_the_strongest_rater_is_found_either_way(self, ratings: RatingRepository) -> None:
        pulls = [(TEST, "ann", 100), (TEST, "bob", 50), (TEST, None, 0), (OTHER_TEST, "cy", 90), (TEST, "ann", -100)]
        raters = [Rater(test_id=test, user=user, used_from=1, differences={pull: 1}) for test, user, pull in pulls]
        for rater in raters:
            ratings.save_rater(rater)
        assert [ratings.rater(TEST, user) for user in ("ann", None, "cy")] == [raters[4], raters[2], None]
        assert ratings.strongest_rater(TEST, "better") == raters[1]
        assert ratings.strongest_rater(TEST, "worse") == raters[4]


class LiveStoreContract:
    """Needs `store`, empty and with its schema."""

    def test_live_tests_are_found_by_id_kind_and_candidate(self, store: Store) -> None:
        first, second, watch = _test("trial", NEW), _test("trial", OLD), _test("watch", NEW)
        ended = first.model_copy(update={"status": "worse", "differences": {-100: 8, 50: 1}})
        with store.write() as uow:
            for test in (first, second, watch, ended):
                uow.live_tests.save(test)
        with store.read() as uow:
            assert (uow.live_tests.get(first.id), uow.live_tests.get("unknown")) == (ended, None)
            assert (uow.live_tests.last(kind="trial"), uow.live_tests.all(candidate=NEW)) == (second, [ended, watch])

    def test_erasing_a_user_or_clearing_a_test_drops_just_their_rows(self, store: Store) -> None:
        with store.write() as uow:
            ratings = uow.ratings
            ann, bob = _add(ratings, ("bob", OLD), ("ann", OLD))[::-1]
            for test in (TEST, OTHER_TEST):
                for rating in (ann, bob):
                    ratings.add_waiting(test, rating, for_anyone=True)
                    ratings.save_rater(Rater(test_id=test, user=rating.user, used_from=1))
            ratings.erase_user("ann")
            ratings.clear_test(OTHER_TEST)
            assert [ratings.latest_by(user, OLD, 9) for user in ("ann", "bob")] == [None, bob]
            assert [ratings.take_waiting_for_anyone(test, OLD) for test in (TEST, OTHER_TEST)] == [bob, None]
            asked = (TEST, "ann"), (TEST, "bob"), (OTHER_TEST, "bob")
            assert [bool(ratings.rater(*key)) for key in asked] == [False, True, False]
