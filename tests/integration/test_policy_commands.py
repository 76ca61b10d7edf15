import subprocess
from concurrent.futures import ThreadPoolExecutor

from postsift.engine.policy.load import load_policy
from tests.rigs.common import POSTSIFT, ROOT, postsift
from tests.rigs.mail import gtube, mail

POLICIES = ROOT / "policies"


def test_allow_and_block_keep_comments(tmp_path):
    path = tmp_path / "p.toml"
    original = (POLICIES / "default.toml").read_bytes().replace(b"\n", b"\r\n")
    path.write_bytes(original)
    path.chmod(0o640)
    edits = [("block", f"d{n}.test") for n in range(4)] + [("allow", "--unverified", "a@b.test")]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda edit: postsift(f"--policy={path}", "policy", *edit), edits))
    assert "already" in postsift("policy", "block", "D1.test", f"--policy={path}")
    assert sorted(load_policy(path).origin.block) == [f"d{n}.test" for n in range(4)]
    assert "an entry is" in postsift("policy", "block", "a b", f"--policy={path}", status=1)
    for edit in edits:
        postsift("policy", *edit, "--remove", f"--policy={path}")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (original, 0o640)


def test_edits_reach_list_files_and_recipients(tmp_path):
    path = tmp_path / "p.toml"
    path.write_text('[origin]\nblock_files = ["list"]\n')
    path.write_text('recipients = { "a@b.test" = { tag = 1 } }\n' + path.read_text())
    (tmp_path / "list").write_text("# mine\na.test # why\nb.test\n")
    postsift("policy", "block", "--remove", "a.test", f"--policy={path}")
    assert (tmp_path / "list").read_text() == "# mine\nb.test\n"
    postsift("policy", "allow", "--recipient=pat@example.org", "c.test", f"--policy={path}")
    assert "c.test" in load_policy(path).overrides["pat@example.org"].lists.allow[0].lines


def test_preview_lists_what_would_change(tmp_path):
    (tmp_path / "ham.eml").write_bytes(mail())
    (tmp_path / "spam.eml").write_bytes(gtube())
    change, summary = postsift("policy", "preview", POLICIES / "strict.toml", tmp_path).splitlines()
    assert change.startswith(f"tag -> reject  {tmp_path}/spam.eml")
    assert summary.startswith("1 of 2 ")


def test_an_edit_that_reaches_too_far_gets_a_warning(tmp_path):
    (tmp_path / "p.toml").write_text('origin.allow = ["gmx.de"]')

    def warning(*arguments):
        command = [*POSTSIFT, "policy", *arguments, f"--policy={tmp_path}/p.toml"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert "block entry 0.0.0.0/0 covers every IPv4 client" in warning("block", "0.0.0.0/0")
    assert "allow entry gmail.com is a free-mail host" in warning("allow", "gmail.com")
    assert warning("allow", "pat@gmail.com") == ""
    assert warning("check").count("warning: ") == 2
