import { useEffect, useRef, useState } from "react";
import type { Activation, Period } from "../api/schema";
import { counted, day, moment } from "./format";

const [LEFT, RIGHT, TOP, BOTTOM, HEIGHT] = [56, 12, 24, 160, 186];
const LABEL_WIDTH = 34;

type Props = {
  title: string;
  periods: Period[];
  stepSeconds: number;
  activations: Activation[];
  value: (period: Period) => number | null;
  format: (value: number) => string;
  highest?: number;
  absent?: string;
};

function roundedUp(value: number) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return unit * ([1, 2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

function useWidth() {
  const box = useRef<HTMLElement>(null);
  const [width, setWidth] = useState(400);
  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry?.contentRect.width ?? 400));
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  return [box, width] as const;
}

export function Chart({ title, periods, stepSeconds, activations, value, format, highest, absent }: Props) {
  const [box, width] = useWidth();
  const [hovered, setHovered] = useState<number>();
  const step = stepSeconds * 1000;
  const when = stepSeconds < 86_400 ? moment : day;
  const start = Date.parse(periods[0]?.start ?? "");
  const end = start + step * periods.length;
  const known = periods.flatMap((period) => {
    const figure = value(period);
    return figure === null ? [] : [{ period, figure, time: Date.parse(period.start) + step / 2 }];
  });
  const top = highest ?? roundedUp(Math.max(0, ...known.map((point) => point.figure)));
  const x = (time: number) => LEFT + ((width - LEFT - RIGHT) * (time - start)) / (end - start);
  const y = (figure: number) => BOTTOM - ((BOTTOM - TOP) * figure) / top;
  const shown = known[hovered ?? known.length - 1];
  const marks = activations.map((move) => ({ ...move, left: x(Date.parse(move.at)) }));

  function hover(offset: number) {
    const distances = known.map((point) => Math.abs(x(point.time) - offset));
    setHovered(distances.indexOf(Math.min(...distances)));
  }

  return (
    <figure className="card chart" ref={box}>
      <figcaption>
        <h2>{title}</h2>
        <b>{shown ? format(shown.figure) : "–"}</b>
        <span className="quiet">
          {shown ? `${when(shown.period.start)} · ${counted(shown.period.runs, "run")}` : absent}
        </span>
      </figcaption>
      <svg
        width={width}
        height={HEIGHT}
        role="img"
        aria-label={`${title} over time: ${known.map((point) => format(point.figure)).join(", ") || "none"}`}
        onPointerMove={(event) => hover(event.clientX - event.currentTarget.getBoundingClientRect().left)}
        onPointerLeave={() => setHovered(undefined)}
      >
        {[0, top / 2, top].map((level) => (
          <g key={level}>
            <path className="grid" d={`M${LEFT} ${y(level)}H${width - RIGHT}`} />
            <text x={LEFT - 8} y={y(level) + 4} textAnchor="end">
              {format(level)}
            </text>
          </g>
        ))}
        <text x={LEFT} y={HEIGHT - 6}>
          {when(start)}
        </text>
        <text x={width - RIGHT} y={HEIGHT - 6} textAnchor="end">
          {when(end)}
        </text>
        {marks.map((mark, at) => (
          <g key={mark.at} className={mark.kind === "rollback" ? "mark undone" : "mark"}>
            <title>{`Version ${mark.version}: ${mark.reason}`}</title>
            <path d={`M${mark.left} ${TOP - 6}V${BOTTOM}`} />
            {(marks[at + 1]?.left ?? Infinity) - mark.left > LABEL_WIDTH && (
              <text x={mark.left} y={TOP - 11} textAnchor="middle">
                {mark.kind === "rollback" && "↩ "}v{mark.version}
              </text>
            )}
          </g>
        ))}
        <polyline points={known.map((point) => `${x(point.time)},${y(point.figure)}`).join(" ")} />
        {known.map((point) => (
          <circle key={point.time} cx={x(point.time)} cy={y(point.figure)} r={point === shown ? 4.5 : 2} />
        ))}
      </svg>
    </figure>
  );
}
