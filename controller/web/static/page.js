// Every page works without this. It adds refreshing, a read-out on charts and drag to select.
"use strict";

const moment = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 16).replace("T", " ");

function pointedAt(plot, event) {
  const box = plot.getBoundingClientRect();
  const [start, end, low, high] = ["start", "end", "low", "high"].map((key) => +plot.dataset[key]);
  const share = Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1);
  const value = high - ((event.clientY - box.top) / box.height) * (high - low);
  return { share, value, time: start + share * (end - start) };
}

function busy() {
  const edited = (field) => field.value !== field.defaultValue;
  const typing = document.activeElement.matches("main :is(input, select)");
  return typing || !getSelection().isCollapsed || [...document.querySelectorAll("main input")].some(edited);
}

async function refresh() {
  try {
    const reply = await fetch(location.href, { redirect: "error", signal: AbortSignal.timeout(20000) });
    if (!reply.ok) throw new Error(reply.statusText);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!busy()) for (const part of ["main", "#scored"]) document.querySelector(part).replaceWith(fresh.querySelector(part));
    document.querySelector("#unreachable").hidden = true;
  } catch {
    document.querySelector("#unreachable").hidden = false;
  }
  setTimeout(refresh, document.body.dataset.refresh * 1000);
}
if (document.body.dataset.refresh) setTimeout(refresh, document.body.dataset.refresh * 1000);

const readout = Object.assign(document.createElement("div"), { id: "readout", hidden: true });
document.body.append(readout);
addEventListener("pointermove", (event) => {
  const plot = event.target.closest?.(".plot");
  readout.hidden = !plot;
  if (!plot) return;
  const { time, value } = pointedAt(plot, event);
  readout.textContent = `${moment(time).slice(5)} · ${Number(value.toPrecision(3)).toLocaleString("en")}`;
  Object.assign(readout.style, { left: `${event.clientX}px`, top: `${event.clientY}px` });
});

function select(one, other) {
  const [from, to] = one.share < other.share ? [one, other] : [other, one];
  const fields = document.querySelector("#interval").elements;
  [fields.start.value, fields.end.value] = [moment(from.time), moment(to.time)];
  for (const plot of document.querySelectorAll(".selectable .plot")) {
    const band = plot.querySelector(".selection") ?? plot.appendChild(document.createElementNS(plot.namespaceURI, "rect"));
    const shape = { class: "selection", x: `${100 * from.share}%`, width: `${100 * (to.share - from.share)}%`, height: "100%" };
    for (const [name, value] of Object.entries(shape)) band.setAttribute(name, value);
  }
}

for (const plot of document.querySelectorAll(".selectable .plot")) {
  plot.onpointerdown = (down) => {
    const anchor = pointedAt(plot, down);
    plot.setPointerCapture(down.pointerId);
    plot.onpointermove = (move) => select(anchor, pointedAt(plot, move));
  };
  plot.onlostpointercapture = () => (plot.onpointermove = null);
}
