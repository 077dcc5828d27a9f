"""Creation or update of a pull request comment through GitHub's ``gh`` command."""

import json
import subprocess
from pathlib import Path

from patternbench.core.exceptions import InputError
from patternbench.review.render import COMMENT_MARKER

_ISSUES_ENDPOINT = "repos/{owner}/{repo}/issues"  # gh substitutes the placeholders
_COMMENT_FILTER = f'.[] | select(.body | startswith("{COMMENT_MARKER}")) | [.id, .user.type, .user.login] | @tsv'


def post_comment(root: Path, pull_request: int, markdown: str) -> None:
    """Post ``markdown`` on ``pull_request``, replacing this token's earlier comment that starts with `COMMENT_MARKER`.

    ``gh pr comment --edit-last`` is unsuitable: it would overwrite another workflow's comment.
    """
    comments_endpoint = f"{_ISSUES_ENDPOINT}/{pull_request}/comments"
    comment_id = _find_own_comment(root, comments_endpoint)
    method = "PATCH" if comment_id else "POST"
    endpoint = f"{_ISSUES_ENDPOINT}/comments/{comment_id}" if comment_id else comments_endpoint
    _call_github_api(root, endpoint, "--method", method, "--input", "-", body=json.dumps({"body": markdown}))


def _find_own_comment(root: Path, comments_endpoint: str) -> str | None:
    """Return the ID of the first marked comment by the token's user, or by a bot if the token has no user."""
    listing = _call_github_api(root, comments_endpoint, "--paginate", "--jq", _COMMENT_FILTER)
    comments = [line.split("\t") for line in listing.splitlines() if line]
    if not comments:
        return None
    try:
        own_login = _call_github_api(root, "user", "--jq", ".login").strip()
    except InputError:  # GitHub denies this endpoint to the tokens of workflows and apps
        return next((comment_id for comment_id, user_type, _ in comments if user_type == "Bot"), None)
    return next((comment_id for comment_id, _, login in comments if login == own_login), None)


def _call_github_api(root: Path, *arguments: str, body: str = "") -> str:
    process = subprocess.run(
        ["gh", "api", *arguments], cwd=root, input=body, capture_output=True, encoding="utf-8", check=False
    )
    if process.returncode:
        raise InputError(f"gh could not update the comment: {process.stderr.strip()}")
    return process.stdout
