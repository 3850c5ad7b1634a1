"""The same two cues in every subtitle format, and writers of any cues in the formats of tools and platforms."""

# ruff: noqa: E501
import json

from causalchapter.text.timestamps import format_timestamp

EXPECTED_CUES = [
    (1.0, 4.0, "Voilà: tides & waves are not the same."),
    (4.0, 8.5, 'We call this "the range" of the tide.'),
]
FIRST_TEXT = EXPECTED_CUES[0][2]
SECOND_TEXT = EXPECTED_CUES[1][2]
ESCAPED_FIRST_TEXT = FIRST_TEXT.replace("&", "&amp;")
WHISPER_SEGMENTS = [{"start": start_s, "end": end_s, "text": f" {text}"} for start_s, end_s, text in EXPECTED_CUES]
TTML_TEMPLATE = '<?xml version="1.0" encoding="UTF-8"?>\n<tt xmlns="http://www.w3.org/ns/ttml" xmlns:p="urn:p" {}><body>{}</body></tt>'

SUBTITLE_SAMPLES = {
    "vtt": f"WEBVTT\n\nid-1\n00:01.000 --> 00:04.000\n<v A>{ESCAPED_FIRST_TEXT}</v>\n\n00:04.000 --> 00:08.500\n{SECOND_TEXT}\n",
    "srt": f"1\n00:00:01,000 --> 00:00:04,000\n<i>{FIRST_TEXT}</i>\n\n2\n00:00:04,000 --> 00:00:08,500\n{SECOND_TEXT}\n",
    "sbv": f"0:00:01.000,0:00:04.000\n{FIRST_TEXT}\n\n0:00:04.000,0:00:08.500\n{SECOND_TEXT}\n",
    "console": f"Detected language: English\n[00:01.000 --> 00:04.000] {FIRST_TEXT}\n[00:04.000 --> 00:08.500] {SECOND_TEXT}\n",
    "ass": "[Script Info]\nScriptType: v4.00+\n[V4+ Styles]\n[Events]\n"
    f"Dialogue: 0,0:00:01.00,0:00:04.00,Default,,0,0,0,,{{\\an8}}{FIRST_TEXT}\nComment: 0,0:00:02.00,0:00:03.00,Default,,0,0,0,,no\n"
    f"Dialogue: 0,0:00:04.00,0:00:08.50,Default,,0,0,0,,{SECOND_TEXT.replace(' of', r'\Nof')}\n",
    "ttml": TTML_TEMPLATE.format(
        'p:frameRate="30"',
        f'<div begin="1s"><p begin="00:00:00.000" dur="3000ms"><metadata>no</metadata>{ESCAPED_FIRST_TEXT}</p>'
        f'<p begin="00:00:03:00" end="00:00:07:15"><span>{SECOND_TEXT.replace(" of", "<br/>of")}</span></p>'
        '<p begin="99:59:59.00" dur="0s">Never shown.</p></div>',
    ),
    "dfxp": TTML_TEMPLATE.format('p:tickRate="10"', f'<p begin="10t" end="40t">{ESCAPED_FIRST_TEXT}</p><p begin="40t" end="85t">{SECOND_TEXT}</p>'),
    "srv1": f'<transcript><text start="1" dur="3">{ESCAPED_FIRST_TEXT.replace("&", "&amp;")}</text>'
    f'<text start="4" dur="4.5">{SECOND_TEXT}</text></transcript>',
    "srv3": '<timedtext format="3"><head><pen id="1" rb="4"/></head><body>'
    f'<p t="1000" d="3000"><s>\u200b{ESCAPED_FIRST_TEXT}</s><s p="1">ruby</s></p><p t="4000" d="4500">{SECOND_TEXT}</p></body></timedtext>',
    "json3": json.dumps(
        {"events": [{"id": 1}]
         + [{"tStartMs": start_s * 1000, "dDurationMs": (end_s - start_s) * 1000, "segs": [{"utf8": text}]} for start_s, end_s, text in EXPECTED_CUES]}
    ),
    "sjson": json.dumps({"start": [1000, 4000], "end": [4000, 8500], "text": [FIRST_TEXT, SECOND_TEXT]}),
    "whisper": json.dumps({"text": "", "segments": WHISPER_SEGMENTS}, indent=1, ensure_ascii=False),
    "wrapped": json.dumps({"input": {}, "output": {"segments": WHISPER_SEGMENTS}}),
    "durations": json.dumps([{"text": text, "start": start_s, "duration": end_s - start_s} for start_s, end_s, text in EXPECTED_CUES]),
    "milliseconds": json.dumps({"words": [{"text": text, "start": start_s * 1000, "end": end_s * 1000} for start_s, end_s, text in EXPECTED_CUES]}),
    "pipeline": json.dumps({"chunks": [{"timestamp": [start_s, end_s], "text": text} for start_s, end_s, text in EXPECTED_CUES]}),
    "tsv": f"start\tend\ttext\n1000\t4000\t{FIRST_TEXT}\n4000\t8500\t{SECOND_TEXT}\n",
    "csv": f'Talk\n\nStart;End;Text\n1,0;4,0;{FIRST_TEXT}\n;;\n4,0;8,5;"{SECOND_TEXT.replace('"', '""')}"\n',
}  # fmt: skip


def split_word_cues(cues):
    """Splits each (start_s, end_s, text) of `cues` into one such tuple for each word."""
    word_cues = []
    for start_s, end_s, text in cues:
        words = text.split()
        times = [round(start_s + (end_s - start_s) * index / len(words), 3) for index in range(len(words) + 1)]
        word_cues += zip(times[:-1], times[1:], words, strict=True)
    return word_cues


def join_text(cues):
    return " ".join(text for _, _, text in cues)


def build_srt(cues):
    return "".join(
        f"{number}\n" + f"{format_timestamp(start_s)} --> {format_timestamp(end_s)}\n".replace(".", ",") + f"{text}\n\n"
        for number, (start_s, end_s, text) in enumerate(cues, 1)
    )


def build_scc(cues, control_codes="94ae 94ae 9420 9420 9470 9470 {} 942f 942f"):
    """The default `control_codes` write pop-on captions. Each text must be one row: at most 32 characters."""
    lines = ["Scenarist_SCC V1.0"]
    for start_s, _, text in cues:
        padded_text = text.encode() + b"\0" * (len(text) % 2)
        odd_parity_bytes = bytes(byte if byte.bit_count() % 2 else byte | 0x80 for byte in padded_text)
        lines.append(f"{format_timestamp(start_s)[:8]}:00\t" + control_codes.format(odd_parity_bytes.hex(" ", 2)))
    return "\n\n".join(lines) + "\n"


def build_amazon_document(cues):
    items = []
    for start_s, end_s, word in split_word_cues(cues):
        items.append(
            {"start_time": str(start_s), "end_time": str(end_s), "alternatives": [{"content": word.rstrip(".")}]}
        )
        if word.endswith("."):
            items.append({"type": "punctuation", "alternatives": [{"content": "."}]})
    return {"results": {"transcripts": [{"transcript": join_text(cues)}], "items": items}}


def build_assemblyai_document(cues):
    words = [
        {"text": word, "start": round(start_s * 1000), "end": round(end_s * 1000)}
        for start_s, end_s, word in split_word_cues(cues)
    ]
    utterance = {"text": join_text(cues), "start": words[0]["start"], "end": words[-1]["end"], "words": words}
    return {"entities": words[:1], "utterances": [utterance], "words": words}


def build_deepgram_document(cues):
    words = [
        {"word": word.lower().strip("."), "punctuated_word": word, "start": start_s, "end": end_s}
        for start_s, end_s, word in split_word_cues(cues)
    ]
    return {"results": {"channels": [{"alternatives": [{"transcript": join_text(cues), "words": words}]}]}}


def build_google_document(cues):
    """With diarization, the last result repeats all words."""

    def build_words(cues):
        return [
            {"startTime": f"{start_s}s", "endTime": f"{end_s}s", "word": word}
            for start_s, end_s, word in split_word_cues(cues)
        ]

    results = [
        {
            "alternatives": [{"transcript": cue[2], "words": build_words([cue])}, {"transcript": "Rejected."}],
            "resultEndTime": f"{cue[1]}s",
        }
        for cue in cues
    ]
    return {"results": [*results, {"alternatives": [{"words": build_words(cues)}]}]}


def build_openai_document(cues):
    """The words have no punctuation."""
    words = [
        {"word": word.strip("."), "start": start_s, "end": end_s} for start_s, end_s, word in split_word_cues(cues)
    ]
    return {"segments": [{"start": cues[0][0], "end": cues[-1][1], "text": join_text(cues)}], "words": words}


JSON_BUILDERS = {
    "amazon": build_amazon_document,
    "assemblyai": build_assemblyai_document,
    "deepgram": build_deepgram_document,
    "google": build_google_document,
    "openai": build_openai_document,
    "panopto": lambda cues: [{"AbsoluteTime": 0, "Caption": text, "CaptionDuration": end_s - start_s, "Time": start_s} for start_s, end_s, text in cues],
    "podcast": lambda cues: {"segments": [{"speaker": "Ann", "startTime": start_s, "endTime": end_s, "body": text} for start_s, end_s, text in cues]},
    "teams": lambda cues: {"entries": [
        {"speakerDisplayName": "Ann", "startOffset": format_timestamp(start_s) + "0000", "endOffset": format_timestamp(end_s) + "0000", "text": text}
        for start_s, end_s, text in cues
    ]},
}  # fmt: skip
SUBTITLE_SAMPLES |= {name: json.dumps(JSON_BUILDERS[name](EXPECTED_CUES)) for name in ("amazon", "google", "teams")}
