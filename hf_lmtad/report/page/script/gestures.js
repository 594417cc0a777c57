// Dragging, pinching and the wheel, as pixels within an element.

const CLICK_PIXELS = 4;
const WHEEL_PIXELS_TO_DOUBLE = 250;
const WHEEL_LINE_PIXELS = 30;

function middleOf(pixels) {
  return [0, 1].map((axis) => pixels.reduce((sum, pixel) => sum + pixel[axis], 0) / pixels.length);
}

export function pixelsApart([x1, y1], [x2, y2]) {
  return Math.hypot(x2 - x1, y2 - y1);
}

/** `onMove(from, to, zoomFactor, start)` follows a gesture, and `onEnd(start, end)` a finished drag. */
export function watchGestures(element, onMove, onEnd) {
  const pointers = new Map();
  let start;
  const pixelOf = (event) => {
    const frame = element.getBoundingClientRect();
    return [event.clientX - frame.left, event.clientY - frame.top];
  };
  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    start = pixelOf(event);
    pointers.set(event.pointerId, start);
  });
  element.addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    // Capturing at once would keep clicks from reaching the markers.
    if (!element.hasPointerCapture(event.pointerId) && pixelsApart(start, pixelOf(event)) < CLICK_PIXELS) return;
    element.setPointerCapture(event.pointerId);
    const before = [...pointers.values()];
    const after = [...pointers.set(event.pointerId, pixelOf(event)).values()];
    const factor = after.length === 2 ? pixelsApart(...after) / (pixelsApart(...before) || 1) : 1;
    onMove(middleOf(before), middleOf(after), factor, start);
  });
  addEventListener("pointerup", (event) => {
    if (pointers.delete(event.pointerId) && pixelsApart(start, pixelOf(event)) >= CLICK_PIXELS)
      onEnd(start, pixelOf(event));
  });
  addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  element.addEventListener("dragstart", (event) => event.preventDefault());
  element.addEventListener("wheel", (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? WHEEL_LINE_PIXELS : 1);
    onMove(pixelOf(event), pixelOf(event), 2 ** (-pixels / WHEEL_PIXELS_TO_DOUBLE), null);
  });
}
