"""Acting as someone else: as the kubeconfig says, and as an app's ServiceAccount.

A request carries one impersonation, which the server checks against the real user. So where there are two,
the kubeconfig's identity must itself be allowed to act as the app's, or the app could gain rights.
"""

from urllib.parse import quote

from gitsync.cluster.errors import ApiError
from gitsync.cluster.kubeconfig import User
from gitsync.model.objects import Json

Headers = tuple[tuple[str, str], ...]

REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


def impersonation_headers(user: User) -> Headers:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += (("Impersonate-Group", group) for group in user.as_groups)
    for key, values in user.as_user_extra.items():
        headers += ((f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values)
    return tuple((name, value) for name, value in headers if value)


def access_review(user: str) -> Json:
    """Asks whether the sender may act as `user`."""
    match user.split(":"):
        case ["system", "serviceaccount", namespace, name]:
            target = {"resource": "serviceaccounts", "namespace": namespace, "name": name}
        case _:
            target = {"resource": "users", "name": user}
    return {"spec": {"resourceAttributes": {"verb": "impersonate", **target}}}


def not_allowed(impersonation: Headers, user: str) -> ApiError:
    sender = dict(impersonation)["Impersonate-User"]
    message = f'User "{sender}", as whom the kubeconfig acts, cannot impersonate "{user}"'
    return ApiError(403, {"reason": "Forbidden", "message": message})
