import { keepPreviousData, QueryClient, useInfiniteQuery, useMutation, useQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { api, type Reply, unwrap } from "./client";

export const PAGE_SIZE = 50;

// Nothing retries or polls here: the stream of changes says when to read again.
export const queryClient = new QueryClient({
  defaultOptions: {
    queries: { retry: false, refetchOnWindowFocus: false, networkMode: "always" },
    mutations: { networkMode: "always" },
  },
});

/** Reads again all that is on screen, but for what has side effects to ask for. */
export const refresh = () => queryClient.invalidateQueries({ predicate: (query) => !query.meta?.asksOnce });

export function useRead<Data>(key: unknown[], read: () => Reply<Data>, { asksOnce = false } = {}) {
  return useQuery({ queryKey: key, queryFn: () => unwrap(read()), meta: { asksOnce }, gcTime: asksOnce ? 0 : 60_000 });
}

export function usePages<Item>(key: unknown[], read: (cursor?: number) => Reply<Item[]>, size = PAGE_SIZE) {
  const query = useInfiniteQuery({
    queryKey: key,
    initialPageParam: undefined as number | undefined,
    placeholderData: keepPreviousData,
    async queryFn({ pageParam }) {
      const reply = read(pageParam);
      return { items: await unwrap(reply), next: Number((await reply).response.headers.get("Next-Cursor")) };
    },
    getNextPageParam: (page) => page.next || undefined,
  });
  const items = query.data?.pages.flatMap((page) => page.items) ?? [];
  // The server searches only so far at a time, so a short page is not the end.
  const looksFurther = query.hasNextPage && !query.isFetching && !query.error && items.length < size;
  useEffect(() => {
    if (looksFurther) void query.fetchNextPage();
  });
  return { query, items };
}

export type Pages<Item> = ReturnType<typeof usePages<Item>>;

export function useAction<Data, Input = void>(act: (input: Input) => Reply<Data>, onDone?: (data: Data) => void) {
  return useMutation({
    mutationFn: (input: Input) => unwrap(act(input)),
    onSuccess: (data) => onDone?.(data),
    onSettled: () => void refresh(),
  });
}

export const useIdentity = () => useRead(["me"], () => api.GET("/api/me"));

export function useWaiting() {
  const query = { limit: 500 };
  const proposals = useRead(["open"], () => api.GET("/api/proposals", { params: { query: { ...query, open: true } } }));
  const asked = useRead(["questions"], () => api.GET("/api/questions", { params: { query } }));
  return { proposals: proposals.data ?? [], questions: asked.data?.filter((each) => !each.proposal_id) ?? [] };
}
