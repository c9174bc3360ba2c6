import { useEffect, useState } from "react";
import { api } from "../api/client";
import { useRead } from "../api/queries";
import type { Image } from "../api/schema";

export function Images({ images = [] }: { images?: Image[] }) {
  if (!images.length) return null;
  return (
    <div className="row images">
      {images.map(({ id, url }, at) =>
        id ? <Stored key={at} id={id} /> : <span key={at} className="unloaded">{`Image, not loaded: ${url}`}</span>,
      )}
    </div>
  );
}

/** Its bytes are fetched, because an `img` cannot send the token. */
function Stored({ id }: { id: string }) {
  const params = { path: { image_id: id } };
  const read = () => api.GET("/api/images/{image_id}", { params, parseAs: "blob" });
  const { data, error } = useRead(["image", id], read, { asksOnce: true });
  const [address, setAddress] = useState<string>();
  const [isLarge, setLarge] = useState(false);
  useEffect(() => {
    if (!data) return;
    const made = URL.createObjectURL(data);
    setAddress(made);
    return () => URL.revokeObjectURL(made);
  }, [data]);
  if (!address) return <span className="unloaded">{error?.message ?? "Loading an image…"}</span>;
  return (
    <button type="button" aria-expanded={isLarge} onClick={() => setLarge(!isLarge)}>
      <img src={address} alt="Sent with the message" />
    </button>
  );
}
