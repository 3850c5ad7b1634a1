// Plays the recording. If there is none or the browser cannot play it, shows a thumbnail and the current sentence.

import { createElement } from "../../web/dom.js";
import { findIndexAtTime } from "../../web/time.js";
import { buildUrl } from "./api.js";

const HTTP_NOT_FOUND = 404;

export function buildThumbnailUrl(lecture, timeS, extraParameters = {}) {
  return buildUrl("still", { id: lecture.id, t: Math.floor(timeS), v: lecture.content_key, ...extraParameters });
}

export class Player {
  element = createElement("div.player");
  #lecture;
  #sentences;
  #onTimeChange;
  #video = null;
  /** Where the video went on the last seek. That differs from `timeS` if the recording is shorter than its captions. */
  #seekedTimeS = null;
  #isDisconnected = false;
  #thumbnail = createElement("img", { alt: "", hidden: true });
  #sentenceElement = createElement("p.said", { dir: "auto" });

  constructor(lecture, sentences, timeS, onTimeChange) {
    this.timeS = timeS;
    this.#lecture = lecture;
    this.#sentences = sentences;
    this.#onTimeChange = onTimeChange;
    this.#thumbnail.onload = () => this.#thumbnail.removeAttribute("hidden");
    if (lecture.has_media) this.#showVideo();
    else this.#showFallback("This lecture has captions only.");
  }

  seekTo(timeS) {
    if (this.#video) {
      this.#video.currentTime = timeS;
      this.#seekedTimeS = this.#video.currentTime;
    }
    this.#setTime(timeS);
  }

  pause() {
    this.#video?.pause();
  }

  togglePlayback() {
    this.reconnect();
    if (this.#video?.paused) this.#video.play().catch(() => {}); // The video's error handler reports the cause.
    else this.pause();
  }

  /** Loads the recording again, if it failed because the server was unreachable. */
  reconnect() {
    if (this.#isDisconnected) this.#showVideo();
  }

  close() {
    this.#video?.removeAttribute("src");
    this.#video?.load();
    this.#video = null;
  }

  #showVideo() {
    const src = buildUrl("media", { id: this.#lecture.id });
    const video = createElement("video", { controls: true, preload: "metadata", playsInline: true, src });
    const updateTime = () => {
      const hasMoved = video.readyState !== video.HAVE_NOTHING && video.currentTime !== this.#seekedTimeS;
      if (video === this.#video && hasMoved) this.#setTime(video.currentTime);
    };
    video.currentTime = this.timeS;
    video.ontimeupdate = updateTime;
    video.onseeking = updateTime;
    video.onerror = () => this.#handleError(video);
    video.onloadedmetadata = () => {
      // A browser that supports only the audio codec plays the audio, and reports no error.
      if (video.videoWidth) this.#addCaptions(video);
      else this.#showFallback("", video);
    };
    this.#video = video;
    this.#isDisconnected = false;
    this.element.classList.remove("stand-in");
    this.element.replaceChildren(video);
  }

  #addCaptions(video) {
    const track = video.addTextTrack("captions", "Transcript", this.#lecture.language ?? "");
    this.#sentences.forEach(({ start_s, text }, index) => {
      const endS = this.#sentences[index + 1]?.start_s ?? this.#lecture.duration_s;
      track.addCue(new VTTCue(start_s, endS, text.replaceAll("&", "&amp;").replaceAll("<", "&lt;")));
    });
  }

  /** A video element reports the same error for an unreachable server, a missing file and an unknown format. */
  async #handleError(video) {
    const response = await fetch(video.src, { headers: { Range: "bytes=0-0" } }).catch(() => null);
    if (video !== this.#video) return;
    if (response?.status === HTTP_NOT_FOUND) {
      this.#showFallback("The recording is no longer where the job found it.");
    } else if (response?.ok && video.error.code !== MediaError.MEDIA_ERR_NETWORK) {
      this.#showFallback("This browser cannot play the recording.");
    } else {
      this.#isDisconnected = true;
      this.#showFallback("The recording could not be loaded from the server. It returns when the server does.");
    }
  }

  /** The controls of `audioPlayer`, if there is one, appear below the thumbnail. */
  #showFallback(reason, audioPlayer = null) {
    this.#video = audioPlayer;
    const reasonElement = reason && createElement("p.reason", {}, reason);
    const children = [this.#thumbnail, this.#sentenceElement, reasonElement, audioPlayer];
    this.element.classList.add("stand-in");
    this.element.replaceChildren(...children.filter(Boolean));
    this.#showSentence();
  }

  #showSentence() {
    const sentence = this.#sentences[findIndexAtTime(this.#sentences, this.timeS)];
    this.#sentenceElement.textContent = sentence?.text ?? "";
    if (!this.#lecture.has_picture || this.#isDisconnected) return;
    const url = buildThumbnailUrl(this.#lecture, Math.ceil(sentence?.start_s ?? this.timeS), { large: 1 });
    if (this.#thumbnail.getAttribute("src") !== url) this.#thumbnail.src = url;
  }

  #setTime(timeS) {
    this.timeS = timeS;
    if (this.element.matches(".stand-in")) this.#showSentence();
    this.#onTimeChange();
  }
}
