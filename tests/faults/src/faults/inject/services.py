"""HTTP services that are down, or lose their replies."""

from faults.inject.scene import Scene


def down(scene: Scene) -> None:
    services = scene.cluster.services
    before = services.refused_posts
    with services.down():
        scene.until("the webhook has refused a request", lambda: services.refused_posts > before)
        scene.keep_up()


def lose_webhook_replies(scene: Scene) -> None:
    services = scene.cluster.services
    before = services.lost_replies
    with services.losing_replies():
        scene.until("the webhook has lost replies", lambda: services.lost_replies >= before + 3)
