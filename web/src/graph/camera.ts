/** Panning and zooming. They change one attribute, and draw nothing anew. */

import type { Rectangle } from "./layout";

const DRAG = 4;

export class Camera {
  private x = 0;
  private y = 0;
  private scale = 1;
  /** Of the frame. Asking it would make the browser lay the page out early. */
  private size: { width: number; height: number };
  private wasDragged = false;

  constructor(
    private readonly frame: HTMLElement,
    private readonly scene: SVGGElement,
  ) {
    this.size = frame.getBoundingClientRect();
    new ResizeObserver(([{ contentRect }]) => {
      this.size = contentRect;
    }).observe(frame);
    frame.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    frame.addEventListener("pointerdown", (event) => this.drag(event));
  }

  /** False for the click that ends a drag. */
  takesClick(): boolean {
    const { wasDragged } = this;
    this.wasDragged = false;
    return !wasDragged;
  }

  pan(right: number, down: number): void {
    this.x += right;
    this.y += down;
    this.scene.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
  }

  zoom(factor: number, x = this.size.width / 2, y = this.size.height / 2): void {
    const step = Math.max(0.01, Math.min(3, this.scale * factor)) / this.scale;
    this.scale *= step;
    this.pan((x - this.x) * (1 - step), (y - this.y) * (1 - step));
  }

  /** The scale at which all of it shows. */
  fitting({ width, height }: { width: number; height: number }): number {
    return Math.min(1, (this.size.width - 40) / (width || 1), (this.size.height - 40) / (height || 1));
  }

  centre(at: Rectangle, scale = this.scale): void {
    this.scale = Math.max(0.01, scale);
    this.x = this.size.width / 2 - (at.x + at.width / 2) * this.scale;
    this.y = this.size.height / 2 - (at.y + at.height / 2) * this.scale;
    this.pan(0, 0);
  }

  /** Moves only if it is out of sight. */
  reveal(at: Rectangle): void {
    this.size = this.frame.getBoundingClientRect(); // The panel may just have opened.
    const [left, top] = [this.x + at.x * this.scale, this.y + at.y * this.scale];
    const isInside =
      left >= 0 &&
      top >= 0 &&
      left + at.width * this.scale <= this.size.width &&
      top + at.height * this.scale <= this.size.height;
    if (!isInside) this.centre(at, Math.max(this.scale, 0.7));
  }

  /** Keeps a box's corner where it was on the screen, after a new layout has moved it. */
  follow(from: Rectangle, to: Rectangle): void {
    this.pan((from.x - to.x) * this.scale, (from.y - to.y) * this.scale);
  }

  private wheel(event: WheelEvent): void {
    event.preventDefault();
    const { left, top } = this.frame.getBoundingClientRect();
    const unit = event.deltaMode ? 20 : 1;
    if (event.ctrlKey || event.metaKey)
      this.zoom(
        2 ** (-Math.max(-60, Math.min(60, event.deltaY * unit)) / 150),
        event.clientX - left,
        event.clientY - top,
      );
    else this.pan(-event.deltaX * unit, -event.deltaY * unit);
  }

  private drag(start: PointerEvent): void {
    let last = start;
    const done = new AbortController();
    this.wasDragged = false;
    const move = (event: PointerEvent) => {
      this.wasDragged ||= Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > DRAG;
      if (!this.wasDragged) return;
      this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      last = event;
    };
    addEventListener("pointermove", move, done);
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => done.abort(), done);
  }
}
