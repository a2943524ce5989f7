"""The file or the place that a message, a block or a poll's option holds. All three use the same fields."""

from typing import Any

from gateway import Attachment

from ..readable import marked

# Each field with its kind and usual type. An animation also fills `document`, so only the first match counts.
_FILES = {
    "photo": ("image", "image/jpeg"),
    "animation": ("video", "video/mp4"),
    "video": ("video", "video/mp4"),
    "video_note": ("video", "video/mp4"),
    "live_photo": ("video", "video/mp4"),
    "voice": ("audio", "audio/ogg"),
    "voice_note": ("audio", "audio/ogg"),
    "audio": ("audio", ""),
    "sticker": ("sticker", ""),
    "document": ("file", ""),
}


def file_in(holder: dict[str, Any]) -> list[Attachment]:
    for field, (kind, usual_type) in _FILES.items():
        if file := holder.get(field):
            if field == "photo":  # it comes in several sizes
                file = max(file, key=lambda size: size["width"] * size["height"])
            name = file.get("file_name") or file.get("emoji") or ""
            return [Attachment(kind, file["file_id"], name, file.get("mime_type") or usual_type)]
    return []


def described(holder: dict[str, Any]) -> str:
    """What shows of it besides a file. A venue also fills `location`."""
    if track := " - ".join(filter(None, map(holder.get("audio", {}).get, ("performer", "title")))):
        return f"[track] {track}"
    return next((marked(kind, holder[kind]) for kind in ("venue", "location", "link") if kind in holder), "")
