from click.testing import CliRunner

from postsift.cli import postsift
from postsift.engine.errors import PostsiftError


def run(*arguments, status=0):
    """A command within this process, which saves a second of imports."""
    result = CliRunner().invoke(postsift, list(map(str, arguments)))
    if not isinstance(result.exception, PostsiftError | OSError | SystemExit | None):
        raise result.exception
    assert result.exit_code == status, (result.output, result.exception)
    return result.output + str(result.exception or "")
