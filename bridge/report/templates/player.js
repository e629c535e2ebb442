"use strict";

// A spot is [frame, hue, x, y]; a link adds the x and y that it comes from. Both are in frame order.
const movie = JSON.parse(document.getElementById("movie").textContent);
const [view, slider, play, marks, clock] = ["view", "slider", "play", "marks", "clock"].map((id) =>
  document.getElementById(id),
);
const pen = view.getContext("2d");
[view.width, view.height] = movie.size;

function rowsBetween(rows, first, last) {
  const firstFrom = (frame) => {
    let [low, high] = [0, rows.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      [low, high] = rows[middle][0] < frame ? [middle + 1, high] : [low, middle];
    }
    return low;
  };
  return rows.slice(firstFrom(first), firstFrom(last + 1));
}

function stroke(hue, trace) {
  pen.strokeStyle = hue < 0 ? "#999" : `hsl(${hue} 100% 65%)`;
  pen.beginPath();
  trace();
  pen.stroke();
}

function drawMarks(frame) {
  Object.assign(pen, { lineWidth: 2.5, lineCap: "round" });
  for (const [end, hue, x, y, fromX, fromY] of rowsBetween(movie.links, frame - movie.trail + 1, frame)) {
    pen.globalAlpha = 1 - (0.7 * (frame - end)) / movie.trail;
    stroke(hue, () => (pen.moveTo(fromX, fromY), pen.lineTo(x, y)));
  }
  pen.globalAlpha = 1;
  for (const [, hue, x, y] of rowsBetween(movie.spots, frame, frame)) {
    stroke(hue, () => pen.arc(x, y, movie.radius, 0, 2 * Math.PI));
  }
}

async function draw() {
  const index = slider.valueAsNumber;
  const picture = movie.pictures.length ? Object.assign(new Image(), { src: movie.pictures[index] }) : null;
  await picture?.decode();
  if (index !== slider.valueAsNumber) return; // the slider has moved on meanwhile
  const frame = movie.frames[index];
  pen.clearRect(0, 0, view.width, view.height);
  pen.imageSmoothingEnabled = false;
  if (picture) pen.drawImage(picture, 0, 0, view.width, view.height);
  if (marks.checked) drawMarks(frame);
  const time = movie.seconds ? `, ${+(frame * movie.seconds).toPrecision(5)} s` : "";
  clock.textContent = `Frame ${frame}${time}`;
}

let timer = null;
play.addEventListener("click", () => {
  const advance = () => {
    slider.value = (slider.valueAsNumber + 1) % movie.frames.length;
    draw();
  };
  timer = timer ? clearInterval(timer) : setInterval(advance, 80);
  play.textContent = timer ? "Pause" : "Play";
});
slider.addEventListener("input", draw);
marks.addEventListener("change", draw);
draw();
