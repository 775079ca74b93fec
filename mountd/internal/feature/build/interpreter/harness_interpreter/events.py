"""Turns a kernel's messages into the lines that the SDK reads."""

import time
from typing import Any

Event = dict[str, Any]

FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "e2b/data": "data",
    "e2b/chart": "chart",
}


def event_of(kind: str, content: dict[str, Any]) -> Event | None:
    match kind:
        case "execute_input":
            return {"type": "number_of_executions", "execution_count": content["execution_count"]}
        case "stream":
            return {"type": content["name"], "text": content["text"], "timestamp": time.time_ns()}
        case "error":
            return error_event(content["ename"], content["evalue"], "\n".join(content["traceback"]))
        case "execute_result" | "display_data":
            return result_event(content["data"], is_main=kind == "execute_result")
    return None


def error_event(name: str, value: str, traceback: str = "") -> Event:
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


def result_event(formats: dict[str, Any], *, is_main: bool) -> Event:
    event: Event = {FIELDS[mime]: data for mime, data in formats.items() if mime in FIELDS}
    text = event.get("text")
    # E2B's clients expect a string without its quotes.
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        event["text"] = text[1:-1]
    extra = {mime: data for mime, data in formats.items() if mime not in FIELDS}
    return event | {"type": "result", "is_main_result": is_main, "extra": extra}
