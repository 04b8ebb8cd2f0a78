// The server draws the charts. This reads out the point nearest to the pointer.
export function readChartsOnHover() {
  let leave = null;
  document.addEventListener("pointermove", (event) => {
    leave?.();
    leave = null;
    const svg = event.target.closest?.(".chart svg");
    if (!svg) return;
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    const points = [...svg.querySelectorAll("g")].flatMap((curve) =>
      (curve.points ??= JSON.parse(curve.dataset.points)).map(([x, y, text]) => ({ curve, x, y, text })),
    );
    const distance = ({ x, y }) => Math.hypot(x - at.x, (y - at.y) / 4);
    const { curve, x, y, text } = points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    const dot = curve.appendChild(curve.querySelector("circle").cloneNode());
    for (const [name, value] of Object.entries({ cx: x, cy: y, r: 4.5 })) dot.setAttribute(name, value);
    const reading = svg.parentElement.querySelector(".reading");
    const before = reading.textContent;
    reading.textContent = `${curve.dataset.label} ${text}`;
    leave = () => {
      dot.remove();
      reading.textContent = before;
    };
  });
}
