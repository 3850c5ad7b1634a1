"""Renders `bread.txt` as a lecture video with slides and speech, but no subtitles.

Needs `piper-tts`, which the product does not. The voice is Piper's `en_US-ljspeech-medium`, made from the
public-domain LJ Speech recordings.
"""

from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont
from piper import PiperVoice

EXAMPLES_DIRECTORY = Path(__file__).parent
VOICE_REPOSITORY = "rhasspy/piper-voices"
VOICE_FILENAME = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SAMPLE_RATE = 22050
FPS = 2
SLIDE_COLORS = ["#8a5a1b", "#2f6b45", "#9c2f2f"]


def render_slide(title: str, text: str, color: str) -> av.VideoFrame:
    image = Image.new("RGB", (640, 360), "white")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 640, 90), color)
    draw.text((30, 24), title, "white", ImageFont.load_default(36))
    bullets = sorted(text.split(". ")[1:], key=len)[:4]
    draw.text((30, 120), "\n\n".join(f"- {bullet}" for bullet in bullets), "black", ImageFont.load_default(20))
    return av.VideoFrame.from_image(image)


def synthesize_speech(voice: PiperVoice, text: str) -> np.ndarray:
    """Returns a whole number of seconds of mono samples, with a pause after each sentence and at the end."""
    sentences = [np.pad(chunk.audio_float_array, (0, SAMPLE_RATE // 3)) for chunk in voice.synthesize(text)]
    samples = np.concatenate(sentences)
    return np.pad(samples, (0, SAMPLE_RATE + -len(samples) % SAMPLE_RATE))


def main() -> None:
    model_path = hf_hub_download(VOICE_REPOSITORY, VOICE_FILENAME)
    config_path = hf_hub_download(VOICE_REPOSITORY, f"{VOICE_FILENAME}.json")
    voice = PiperVoice.load(model_path, config_path)
    lines = (EXAMPLES_DIRECTORY / "bread.txt").read_text().splitlines()
    output_path = EXAMPLES_DIRECTORY / "lectures/biology/bread.mp4"
    labels = []
    start_s = 0
    with av.open(output_path, "w") as container:
        video = container.add_stream("libx264", FPS, {"g": str(5 * FPS), "crf": "32"}, width=640, height=360)
        audio = container.add_stream("aac", SAMPLE_RATE, layout="mono", bit_rate=32000)
        for heading, text, color in zip(lines[::2], lines[1::2], SLIDE_COLORS, strict=True):
            title = heading.removeprefix("# ")
            labels.append(f"0:{start_s // 60:02}:{start_s % 60:02} {title}\n")
            samples = synthesize_speech(voice, text)
            duration_s = len(samples) // SAMPLE_RATE
            audio_frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
            audio_frame.sample_rate = SAMPLE_RATE
            audio_frame.pts = start_s * SAMPLE_RATE
            container.mux(audio.encode(audio_frame))
            for _ in range(duration_s * FPS):
                container.mux(video.encode(render_slide(title, text, color)))
            start_s += duration_s
        container.mux([*video.encode(), *audio.encode()])
    output_path.with_suffix(".chapters.txt").write_text("".join(labels))


if __name__ == "__main__":
    main()
