// Plays a lecture's recording with captions, and keeps a separate screen recording in step with it.

import { createElement } from "../../../web/dom.js";

const MAX_SCREEN_DRIFT_S = 0.4;
/** Two lines of 42 characters, ending at a space if the script has spaces. */
const CAPTION_PATTERN = /\S.{0,83}(?=\s|$)|\S.{0,41}/gu;

export class Player {
  element = createElement("div.player");
  timeS = 0;
  #video = null;
  #screen = null;
  #screenOffsetS;
  #onTimeChange;
  #objectUrlPromises = new Map();

  /** `onTimeChange` takes `isSettled`, which is false while the time advances by playback. */
  constructor({ media, name, language, sentences }, onTimeChange) {
    this.#onTimeChange = onTimeChange;
    this.#screenOffsetS = media.screen_offset_s;
    if (media.is_recording_unavailable) this.element.append(createElement("p", {}, "The recording of this lecture is not available."));
    else this.element.hidden = !media.recording;
    if (!media.recording) return;
    const options = { preload: "metadata", playsInline: true };
    const video = createElement("video", { ...options, src: media.recording, controls: true, "aria-label": `Recording of ${name}` });
    video.onloadedmetadata = () => {
      video.classList.toggle("audio", !video.videoWidth);
      if (this.timeS) this.seekTo(this.timeS);
    };
    video.ontimeupdate = () => this.#followVideo(false);
    video.onseeked = video.onpause = video.onplay = video.onratechange = () => this.#followVideo(true);
    video.onerror = () => this.#showError();
    addCaptions(video, sentences, language);
    this.#video = video;
    this.#screen = media.screen && createElement("video.screen", { ...options, src: media.screen, muted: true, "aria-label": "Screen recording" });
    this.element.append(...[video, this.#screen].filter(Boolean));
  }

  seekTo(timeS) {
    this.timeS = timeS;
    if (this.#video?.readyState) this.#seekVideo(this.#video, timeS);
    this.#onTimeChange(true);
  }

  startPlayback() {
    this.#video?.play().catch(() => {}); // A pause or a failure to load rejects it.
  }

  close() {
    this.#onTimeChange = () => {};
    for (const video of this.element.querySelectorAll("video")) {
      video.removeAttribute("src");
      video.load();
    }
    for (const promise of this.#objectUrlPromises.values()) promise.then(URL.revokeObjectURL, () => {});
  }

  #followVideo(isSettled) {
    const video = this.#video;
    if (!video?.readyState || this.#isDownloading(video)) return;
    this.timeS = video.currentTime;
    if (this.#screen) this.#synchronizeScreen(video, this.#screen);
    this.#onTimeChange(isSettled);
  }

  #synchronizeScreen(video, screen) {
    const timeS = video.currentTime - this.#screenOffsetS;
    screen.playbackRate = video.playbackRate;
    if (!screen.seeking && Math.abs(screen.currentTime - timeS) > MAX_SCREEN_DRIFT_S) this.#seekVideo(screen, Math.max(0, timeS));
    if (video.paused || timeS < 0 || timeS >= screen.duration) screen.pause();
    else screen.play().catch(() => {});
  }

  /** A browser cannot seek in a file whose host ignores range requests, so such a file is downloaded first. */
  #seekVideo(video, timeS) {
    const isSeekable = !video.readyState || (video.seekable.length > 0 && video.seekable.end(0) > 0);
    if (isSeekable || !video.src.startsWith("http")) {
      video.currentTime = timeS;
    } else if (!this.#objectUrlPromises.has(video)) {
      const promise = fetch(video.src).then((response) => response.blob()).then(URL.createObjectURL);
      this.#objectUrlPromises.set(video, promise);
      promise.then((url) => {
        if (!video.isConnected) return;
        video.autoplay = !video.paused;
        video.src = url;
      }, () => this.#showError());
    }
  }

  #isDownloading(video) {
    return this.#objectUrlPromises.has(video) && !video.src.startsWith("blob:");
  }

  #showError() {
    this.#video = null;
    this.element.replaceChildren(createElement("p", { role: "alert" }, "The recording cannot be played. The chapters and the transcript still work."));
  }
}

/** A track element would be refused on file://. The viewer turns the captions on in the player's menu. */
function addCaptions(video, sentences, language) {
  if (!sentences.length) return;
  const track = video.addTextTrack("captions", "Captions", language ?? "");
  for (const [startS, endS, text] of sentences) {
    const getTime = (offset) => startS + ((endS - startS) * offset) / text.length;
    for (const { 0: part, index } of text.matchAll(CAPTION_PATTERN)) {
      track.addCue(new VTTCue(getTime(index), getTime(index + part.length), part.replaceAll("&", "&amp;").replaceAll("<", "&lt;")));
    }
  }
}
