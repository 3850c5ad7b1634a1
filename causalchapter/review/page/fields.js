// A text field that commits its value when it is left. Enter leaves it, and Escape leaves it unchanged.

export class InlineField {
  /** The value as last shown or committed, in the form that the element returns it. */
  #committedValue = "";
  #onCommit;

  /** `onCommit` takes the changed text. `onLeave` must move the focus. */
  constructor(element, onCommit, onLeave) {
    this.element = element;
    this.#onCommit = onCommit;
    element.onblur = () => this.commitValue();
    element.onkeydown = (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      if (event.key === "Escape") element.value = this.#committedValue;
      onLeave();
    };
  }

  get isModified() {
    return this.element.value !== this.#committedValue;
  }

  /** It never replaces what is being typed. */
  showValue(value) {
    if (this.isModified || value === this.element.value) return;
    this.element.value = value;
    this.#committedValue = this.element.value;
  }

  commitValue() {
    if (!this.isModified) return;
    this.#committedValue = this.element.value;
    this.#onCommit(this.element.value);
  }
}
