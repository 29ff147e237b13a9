"""MLflow's server, with a UI that opens on training runs and not on language models.

The UI keeps that choice in the browser, and has no switch for it. So its page gets a script which
makes the choice unless the user has made one.
"""

from typing import Any

_SCRIPT = b"""<script>
for (const [key, value] of Object.entries({
  "mlflow.workflowType_v1": '"machine_learning"',
  "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true",
})) if (localStorage.getItem(key) === null) localStorage.setItem(key, value);
</script>"""


def create_app() -> Any:
    """`mlflow server --app-name` finds it among our entry points."""
    import flask
    from mlflow.server import app as pages
    from mlflow.server.fastapi_app import app

    @pages.before_request
    def never_from_the_cache() -> None:
        if flask.request.path == "/":  # The browser may have plain MLflow's page for this port.
            for header in ("HTTP_IF_NONE_MATCH", "HTTP_IF_MODIFIED_SINCE"):
                flask.request.environ.pop(header, None)

    @pages.after_request
    def add_script(response: flask.Response) -> flask.Response:
        if flask.request.path == "/":
            response.direct_passthrough = False
            response.set_data(response.get_data().replace(b"<head>", b"<head>" + _SCRIPT, 1))
        return response

    return app
