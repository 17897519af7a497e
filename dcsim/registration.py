"""The names under which Gymnasium finds the environments."""

from functools import cache


@cache
def register_environments() -> None:
    import gymnasium  # and with it numpy, which most commands start sooner without

    for preset in ("thesis", "regions", "fleet"):
        gymnasium.register(
            f"{preset.title()}-v0",
            entry_point="dcsim.envs.single:DataCenterEnv",
            vector_entry_point="dcsim.envs.vector:DataCenterVectorEnv",
            kwargs={"config": preset},
        )
    gymnasium.register("Batch-v0", entry_point="dcsim.envs.batch:BatchEnv")
    gymnasium.register("Packing-v0", entry_point="dcsim.envs.packing:PackingEnv")
    for grid in ("RoomMaze", "TwoGoals", "FourRooms"):
        gymnasium.register(f"{grid}-v0", entry_point=f"dcsim.envs.gridworlds:{grid}")
