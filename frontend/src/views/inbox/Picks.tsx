import { useState } from "react";
import { useLocation } from "wouter";
import { api } from "../../api/client";
import { useRead } from "../../api/queries";
import { Card, Loaded, Text } from "../../ui/basics";
import { counted } from "../../ui/format";
import { Act } from "../../ui/forms";

export function Picks({ id }: { id: string }) {
  const [, navigate] = useLocation();
  const [made, setMade] = useState(0);
  const params = { path: { proposal_id: id } };
  const query = useRead(["pair", id, made], () => api.POST("/api/proposals/{proposal_id}/pairs", { params }), {
    asksOnce: true,
  });
  return (
    <Loaded query={query}>
      {(pair) => {
        const choice = (better: "a" | "b" | "same", shortcut: string, label: string) => (
          <Act
            shortcut={shortcut}
            act={() =>
              api.POST("/api/proposals/{proposal_id}/picks", { params, body: { case_id: pair?.case_id ?? "", better } })
            }
            onDone={() => setMade(made + 1)}
          >
            {label}
          </Act>
        );
        return (
          <Card title={pair ? "Which answer is better?" : "No more picks are needed"}>
            {pair && (
              <>
                <p className="quiet">
                  One is the proposal's, and you are not told which. At most {counted(pair.left, "pair")} to go.
                </p>
                {pair.history.map((turn, at) => (
                  <p className="quiet text" key={at}>
                    {turn.role}: {turn.text}
                  </p>
                ))}
                <div className="bubble">
                  <Text>{pair.input}</Text>
                </div>
                <div className="columns pair">
                  <div className="stack">
                    <pre>{pair.a}</pre>
                    {choice("a", "1", "The first")}
                  </div>
                  <div className="stack">
                    <pre>{pair.b}</pre>
                    {choice("b", "2", "The second")}
                  </div>
                </div>
              </>
            )}
            <div className="row">
              {pair && choice("same", "0", "About the same")}
              <Act
                className={pair ? undefined : "primary"}
                act={() => api.POST("/api/proposals/{proposal_id}/weigh", { params })}
                onDone={() => navigate(`/inbox/${id}`)}
              >
                {pair ? "Stop and see the verdict" : "See the verdict"}
              </Act>
            </div>
          </Card>
        );
      }}
    </Loaded>
  );
}
