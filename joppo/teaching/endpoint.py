"""A teacher behind an OpenAI-compatible server. The client itself retries rate limits and server errors."""

import base64
import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import openai

from joppo.data.photos import Photo, Unreadable, open_photo, within
from joppo.errors import InputError, check_range, quoted
from joppo.tasks.task import Task
from joppo.teaching.teacher import Done, Reply, Teacher


def _said(error: openai.APIError) -> str:
    body = error.body.get("message") if isinstance(error.body, dict) else error.body
    return quoted(body or error.message, "OPENAI_API_KEY")


class Endpoint(Teacher):
    paid = True

    def __init__(
        self,
        url: str | None,
        model: str | None,
        workers: int,
        retries: int,
        timeout: float,
        max_tokens: int | None,
        temperature: float | None,
        side: int,
    ) -> None:
        if not (str(url).startswith(("http://", "https://")) and model):
            raise InputError("Set teacher.url, as in http://localhost:8000/v1, and teacher.model.")
        check_range("teacher.workers", workers, 1, whole=True)
        if max_tokens is not None:
            check_range("teacher.max_tokens", max_tokens, 1, whole=True)
        check_range("teacher.side", side, 1, whole=True)
        check_range("teacher.retries", retries, 0, whole=True)
        check_range("teacher.timeout", timeout, 0, above=True)
        key = os.environ.get("OPENAI_API_KEY") or "none"  # the client insists on one
        self.client = openai.OpenAI(base_url=url, api_key=key, max_retries=retries, timeout=timeout)
        self.name, self.workers, self.side = str(model), workers, side
        # OpenAI's newer models take only the first name, and some other servers only the second.
        limit = "max_completion_tokens" if "openai" in self.client.base_url.host.split(".") else "max_tokens"
        options = {limit: max_tokens, "temperature": temperature}
        self.options: dict[str, Any] = {name: value for name, value in options.items() if value is not None}

    def answer(self, task: Task, photos: Sequence[Photo], done: Done) -> None:
        # Each thread records its own reply, so one that is on its way when Ctrl-C comes is kept too.
        with ThreadPoolExecutor(self.workers) as pool:
            for _ in pool.map(lambda index: done(index, self._reply(task, photos[index])), range(len(photos))):
                pass

    def _reply(self, task: Task, photo: Photo) -> Reply:
        try:
            content = [*map(self._picture, photo.shown), {"type": "text", "text": task.ask(photo, show_form=True)}]
            messages: Any = [{"role": "user", "content": content}]
            choice = self.client.chat.completions.create(model=self.name, messages=messages, **self.options).choices[0]
            if choice.finish_reason == "content_filter" or getattr(choice.message, "refusal", None):
                return Reply(error="filtered by the server")
            text, cut = str(choice.message.content or ""), choice.finish_reason == "length"
            return Reply(text, cut, "thinking used up teacher.max_tokens" if cut and not text else "")
        except Unreadable as error:
            return Reply(error=str(error))
        except (openai.AuthenticationError, openai.PermissionDeniedError, openai.NotFoundError) as error:
            raise InputError(
                f"The server answered {error.status_code}: {_said(error)} "
                "Check teacher.url, teacher.model and $OPENAI_API_KEY."
            ) from None
        except (ValueError, TypeError, AttributeError, IndexError):
            return Reply(error="not a chat completion")
        except openai.APIError as error:
            return Reply(error=f"{type(error).__name__}: {_said(error)}")

    def _picture(self, photo: Photo) -> dict[str, Any]:
        image, data = open_photo(photo.path, within(self.side)), io.BytesIO()
        image.save(data, "JPEG", quality=90)  # with none of the file's metadata
        url = f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
        return {"type": "image_url", "image_url": {"url": url}}
