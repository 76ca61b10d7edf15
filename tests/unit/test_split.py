from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.quarantine.split import split
from postsift.engine.reasons import Reason
from postsift.engine.verdict import RecipientVerdict, Verdict

ACTIONS = st.lists(st.sampled_from(["accept", "tag", "quarantine", "reject"]), min_size=1)


@given(ACTIONS)
def test_each_recipient_gets_one_copy_and_no_reason_of_another(actions):
    own = [
        RecipientVerdict(f"{n}@x", action, n, "svm", (Reason("ALL", ""), Reason(f"OWN{n}", "")), 5)
        for n, action in enumerate(actions)
    ]
    parts = split(Verdict("tag", 0, "svm", (), recipients=tuple(own)))
    kept = {each.address: each.action for each in parts.kept}
    assert set(parts.for_mta.taken) == set(kept) and "accept" not in kept.values()
    assert (parts.tagged is not None) == ("tag" in kept.values())
    for each in own:
        wanted = "quarantine" if each.action == "reject" else each.action
        assert kept.get(each.address, parts.for_mta.action) == wanted
    for copy in filter(None, (parts.for_mta, parts.tagged)):
        if actions.count(copy.action) > 1:
            assert [reason.code for reason in copy.reasons] == ["ALL"]
