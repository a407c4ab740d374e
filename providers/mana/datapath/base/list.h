// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// An intrusive list, so that queueing an object cannot fail and removing it needs no search.
#pragma once

#include <utility>

namespace mana {

// A base class of T. `Tag` tells apart the links of an object that can be on several lists.
template <class Tag>
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

 private:
  template <class, class>
  friend class List;

  Link* previous_ = this;
  Link* next_ = this;
};

template <class T, class Tag = T>
class List {
 public:
  class Iterator {
   public:
    explicit Iterator(Link<Tag>* link) : link_(link) {}
    T& operator*() const { return static_cast<T&>(*link_); }
    void operator++() { link_ = link_->next_; }
    bool operator==(const Iterator&) const = default;

   private:
    Link<Tag>* link_;
  };

  Iterator begin() { return Iterator(anchor_.next_); }
  Iterator end() { return Iterator(&anchor_); }
  bool empty() const { return anchor_.next_ == &anchor_; }

  // An item that is already listed keeps its place.
  void push_back(T& item) { insert_before(anchor_, item); }
  void push_front(T& item) { insert_before(*anchor_.next_, item); }

  // Moves all of `other`'s items to the front, in their order.
  void prepend(List& other) {
    if (other.empty()) return;
    Link<Tag>& first = *std::exchange(other.anchor_.next_, &other.anchor_);
    Link<Tag>& last = *std::exchange(other.anchor_.previous_, &other.anchor_);
    last.next_ = std::exchange(anchor_.next_, &first);
    last.next_->previous_ = &last;
    first.previous_ = &anchor_;
  }

  T* pop_front() {
    if (empty()) return nullptr;
    T& item = *begin();
    remove(item);
    return &item;
  }

  // Harmless for an item that is not listed.
  static void remove(T& item) {
    Link<Tag>& link = item;
    link.previous_->next_ = link.next_;
    link.next_->previous_ = link.previous_;
    link.previous_ = link.next_ = &link;
  }

 private:
  static void insert_before(Link<Tag>& next, Link<Tag>& link) {
    if (link.next_ != &link) return;
    link.previous_ = next.previous_;
    link.next_ = &next;
    next.previous_->next_ = &link;
    next.previous_ = &link;
  }

  Link<Tag> anchor_;
};

}  // namespace mana
